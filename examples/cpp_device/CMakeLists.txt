cmake_minimum_required(VERSION 3.16)
project(cpp_device CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

# Your own project would give GIT_REPOSITORY and GIT_TAG, or the URL of a source archive.
include(FetchContent)
FetchContent_Declare(bankalloc SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../..")
FetchContent_MakeAvailable(bankalloc)

foreach(program demo checkpoint replay)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} bankalloc::bankalloc)
endforeach()
