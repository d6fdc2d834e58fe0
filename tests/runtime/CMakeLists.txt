# Unit tests of the emulator. Ops are also tested from Python, against NumPy and ONNX Runtime.

cmake_minimum_required(VERSION 3.20)
project(meshc_runtime_tests LANGUAGES CXX)

find_package(doctest REQUIRED)
if(NOT TARGET meshc_runtime)
  add_subdirectory(../../runtime_cpp runtime)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(runtime_tests ${sources})
target_link_libraries(runtime_tests PRIVATE meshc_runtime doctest::doctest)
target_compile_options(runtime_tests PRIVATE -Wall -Wextra)

# The headers take longer to compile than the tests, so names in anonymous namespaces must differ.
set_target_properties(runtime_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

enable_testing()
add_test(NAME runtime COMMAND runtime_tests)
