# For find_package(fuselift). Of these targets, it defines those whose libraries are installed:
#
#   fuselift::fuselift   fuselift::fuselift_static   with the compiler
#   fuselift::runtime    fuselift::runtime_static    loads and runs modules

include(CMakeFindDependencyMacro)
find_dependency(Threads)

function(_fuselift_import target kind file)
    get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
    set(library "${prefix}/lib/${CMAKE_${kind}_LIBRARY_PREFIX}${file}${CMAKE_${kind}_LIBRARY_SUFFIX}")
    if(TARGET ${target} OR NOT EXISTS "${library}")
        return()
    endif()
    add_library(${target} ${kind} IMPORTED)
    set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${library}"
        INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")
    if(kind STREQUAL "STATIC")
        target_link_libraries(${target} INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)
    endif()
endfunction()

_fuselift_import(fuselift::fuselift SHARED fuselift)
_fuselift_import(fuselift::fuselift_static STATIC fuselift)
_fuselift_import(fuselift::runtime SHARED fuselift-runtime)
_fuselift_import(fuselift::runtime_static STATIC fuselift-runtime)
