cmake_minimum_required(VERSION 3.19)
project(WeirTests C CXX)
enable_testing()

# LeakSanitizer comes with AddressSanitizer, and sees the library's memory through malloc.
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Werror -g -fsanitize=address)
add_link_options(-fsanitize=address)

set(examples "${CMAKE_CURRENT_SOURCE_DIR}/../../examples")
add_subdirectory("${examples}" examples)

# The examples use the CMake package, so this one uses pkg-config.
find_package(PkgConfig REQUIRED)
pkg_check_modules(WEIR REQUIRED IMPORTED_TARGET weir)
add_executable(contract contract.c)
target_link_libraries(contract PkgConfig::WEIR pthread)
add_executable(writing writing.c)
target_link_libraries(writing PkgConfig::WEIR pthread)
add_executable(promise promise.c)
target_link_libraries(promise PkgConfig::WEIR)

file(READ "${examples}/orders/_delta_log/00000000000000000000.json" first_commit)
string(REGEX MATCH "part-[^\"]*" first_file "${first_commit}")

add_test(NAME contract COMMAND contract "${examples}/orders" "${examples}/orders/${first_file}")
add_test(NAME writing COMMAND sh -c "rm -rf copy && cp -r \"$1\" copy && ./writing copy \"$1/$2\""
  sh "${examples}/orders" "${first_file}")
add_test(NAME promise COMMAND promise)
add_test(NAME scan_table COMMAND scan_table "${examples}/orders")
add_test(NAME scan_splits COMMAND scan_splits "${examples}/orders/${first_file}")
# These match the whole output, so a sanitizer's report fails them.
set_tests_properties(scan_table PROPERTIES PASS_REGULAR_EXPRESSION "^1007 1008 1009 1011 1012 \n$")
set_tests_properties(scan_splits PROPERTIES
  PASS_REGULAR_EXPRESSION "^1:Osaka 2:Nairobi 4:Lisbon 5:Osaka 6:Nairobi 8:Lisbon 10:Nairobi \n$")
