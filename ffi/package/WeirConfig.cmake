# find_package(Weir) defines Weir::weir, the shared library, and Weir::weir_static.

get_filename_component(_weir_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET Weir::weir)
  add_library(Weir::weir SHARED IMPORTED)
  set_target_properties(Weir::weir PROPERTIES
    IMPORTED_LOCATION "${_weir_prefix}/lib/libweir.so"
    IMPORTED_SONAME libweir.so
    INTERFACE_INCLUDE_DIRECTORIES "${_weir_prefix}/include")

  add_library(Weir::weir_static STATIC IMPORTED)
  set_target_properties(Weir::weir_static PROPERTIES
    IMPORTED_LOCATION "${_weir_prefix}/lib/libweir.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_weir_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m"
    INTERFACE_LINK_OPTIONS "LINKER:--gc-sections")
endif()

unset(_weir_prefix)
