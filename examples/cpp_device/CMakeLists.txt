cmake_minimum_required(VERSION 3.16)
project(cpp_device C CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

set(BANKALLOC_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../../src/bankalloc/c"
    CACHE PATH "The folder that bankalloc.get_include() gives")
add_library(bankalloc "${BANKALLOC_DIR}/bankalloc.c")
target_include_directories(bankalloc PUBLIC "${BANKALLOC_DIR}")

foreach(program demo replay)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} bankalloc)
endforeach()
