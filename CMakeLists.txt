# The C library alone, as the target bankalloc::bankalloc. It needs no Python.
cmake_minimum_required(VERSION 3.16...3.31)
project(bankalloc LANGUAGES C)

add_library(bankalloc STATIC src/bankalloc/c/bankalloc.c)
add_library(bankalloc::bankalloc ALIAS bankalloc)
target_include_directories(bankalloc PUBLIC src/bankalloc/c)
set_target_properties(bankalloc PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON)

# With no build type, CMake does not optimise, and the library would take three times as long. This
# goes first, so that an -O of your own wins.
if(NOT MSVC AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_C_FLAGS "-O2 ")
endif()
