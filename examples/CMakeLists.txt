cmake_minimum_required(VERSION 3.16)
project(WeirExamples C CXX)

find_package(Weir REQUIRED)

add_executable(scan_table c/scan_table.c)
target_link_libraries(scan_table Weir::weir)

add_executable(scan_splits cpp/scan_splits.cpp)
target_compile_features(scan_splits PRIVATE cxx_std_17)
target_link_libraries(scan_splits Weir::weir_static)
