cmake_minimum_required(VERSION 3.16)
project(fuselift_examples C)

find_package(fuselift 0.1 REQUIRED)
find_program(FUSELIFT_PROGRAM fuselift REQUIRED)

# Compiles a model, and lists the module's bytes in a file that C can include.
add_custom_command(
    OUTPUT simple_mul.flm.inc
    COMMAND "${FUSELIFT_PROGRAM}" compile "${CMAKE_CURRENT_SOURCE_DIR}/simple_mul.fl" -o simple_mul.flm
    COMMAND "${CMAKE_COMMAND}" -DFILE=simple_mul.flm -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
    DEPENDS simple_mul.fl
    VERBATIM)

add_executable(simple_mul simple_mul.c simple_mul.flm.inc)
target_include_directories(simple_mul PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(simple_mul PRIVATE fuselift::runtime_static)

add_executable(minilm minilm.c)
target_link_libraries(minilm PRIVATE fuselift::runtime m)
