# The unit tests, meshc-run and one emitted program, all on a single build of the runtime.
#
# MODEL_DIR names an emitted folder. Sanitizers need CMAKE_BUILD_TYPE=Debug.

cmake_minimum_required(VERSION 3.20)
project(meshc_builds LANGUAGES CXX)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(root "${PROJECT_SOURCE_DIR}/../..")

# Instrumented code is slow to optimise, so only the kernels and ops get even -O1.
add_subdirectory(../runtime unit_tests)
target_compile_options(meshc_hot PRIVATE $<$<CONFIG:Debug>:-O1>)

file(GLOB runner_sources "${root}/generated/cpp/*/flatbuffer.cpp" "${root}/runtime_cpp/flatbuffer/*.cpp")
list(FILTER runner_sources EXCLUDE REGEX "/c_api\\.cpp$")
add_executable(meshc-run ${runner_sources})
target_link_libraries(meshc-run PRIVATE meshc_runtime ${CMAKE_DL_LIBS})

add_subdirectory("${MODEL_DIR}" emitted)
add_executable(model "${MODEL_DIR}/main.cpp")
target_link_libraries(model PRIVATE models::model)
configure_file("${MODEL_DIR}/weights.bin" weights.bin COPYONLY)
