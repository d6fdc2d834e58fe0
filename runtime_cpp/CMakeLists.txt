# The emulator, as one static library that needs nothing but the C++ standard library.
#
# It is tuned for the CPU that builds it. Name another in CXXFLAGS, such as -march=x86-64-v3.

cmake_minimum_required(VERSION 3.20)
project(meshc_runtime LANGUAGES CXX)

include(CheckCXXCompilerFlag)
find_package(Threads REQUIRED)

# An emitted folder carries the generated code inside the runtime; a checkout keeps it next door.
set(generated_dir "${CMAKE_CURRENT_SOURCE_DIR}/generated")
if(NOT IS_DIRECTORY "${generated_dir}")
  get_filename_component(generated_dir "../generated/cpp" ABSOLUTE)
endif()

# Appends the .cpp files below a folder to a list. Wildcards in the folder's path are plain text.
function(meshc_add_sources list folder)
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${folder}")
  file(GLOB_RECURSE found CONFIGURE_DEPENDS "${pattern}/*.cpp")
  set(${list} ${${list}} ${found} PARENT_SCOPE)
endfunction()

# The slowest to compile come first, so that the others fill in around them.
foreach(layer ops device kernels base)
  meshc_add_sources(hot_sources "${CMAKE_CURRENT_SOURCE_DIR}/${layer}")
endforeach()

meshc_add_sources(warm_sources "${CMAKE_CURRENT_SOURCE_DIR}/array")
meshc_add_sources(cold_sources "${CMAKE_CURRENT_SOURCE_DIR}/program")
meshc_add_sources(generated_sources "${generated_dir}")

# Like the folder flatbuffer/, this is part of meshc-run, which meshc builds on top of the library.
list(FILTER generated_sources EXCLUDE REGEX "/flatbuffer\\.cpp$")

foreach(source IN LISTS generated_sources)
  if(source MATCHES "/formulas\\.cpp$")
    list(PREPEND hot_sources "${source}")
  elseif(source MATCHES "/meshc/[^/]*$")
    list(PREPEND warm_sources "${source}")
  else()
    list(APPEND cold_sources "${source}")
  endif()
endforeach()

add_library(meshc_runtime STATIC
  $<TARGET_OBJECTS:meshc_hot> $<TARGET_OBJECTS:meshc_warm> $<TARGET_OBJECTS:meshc_cold>)
target_include_directories(meshc_runtime PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}" "${generated_dir}")
target_compile_features(meshc_runtime PUBLIC cxx_std_20)
target_link_libraries(meshc_runtime PUBLIC Threads::Threads)

check_cxx_compiler_flag(-fno-semantic-interposition MESHC_HAS_INTERPOSITION_FLAG)

# GCC for x86 would spill pointers to vector registers, whose moves wait behind a kernel's products.
set(spill_to_memory "-mtune-ctrl=^inter_unit_moves_to_vec,^inter_unit_moves_from_vec")
check_cxx_compiler_flag("${spill_to_memory}" MESHC_HAS_SPILL_FLAG)

function(meshc_add_part part optimisation)
  add_library(${part} OBJECT ${ARGN})
  target_compile_features(${part} PRIVATE cxx_std_20)
  target_include_directories(${part} PRIVATE
    $<TARGET_PROPERTY:meshc_runtime,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(${part} PRIVATE $<TARGET_PROPERTY:meshc_runtime,COMPILE_DEFINITIONS>)

  # Most of a file's build time goes to standard headers, so each layer is compiled as one file.
  # Names in anonymous namespaces must therefore differ within a layer.
  set_target_properties(${part} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH path "${CMAKE_CURRENT_SOURCE_DIR}" "${source}")
    string(REGEX REPLACE "^(\\.\\./)*(generated/(cpp/)?)?([^/]+)/.*" "\\4" folder "${path}")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endforeach()

  # Never -ffast-math: infinities, NaN and the order of sums are part of the result. Without the
  # interposition flag, GCC does not inline one function of a shared object into another.
  # Small structs that are copied as vectors make a load wait for all of a kernel's earlier stores.
  target_compile_options(${part} PRIVATE
    -Wall -Wextra -ffp-contract=fast -fno-math-errno -fno-tree-slp-vectorize
    $<$<BOOL:${MESHC_HAS_INTERPOSITION_FLAG}>:-fno-semantic-interposition>
    $<$<NOT:$<CONFIG:Debug>>:${optimisation}>
    $<TARGET_PROPERTY:meshc_runtime,INTERFACE_COMPILE_OPTIONS>)
  if(MESHC_HAS_SPILL_FLAG)
    target_compile_options(${part} PRIVATE "${spill_to_memory}")
  endif()
endfunction()

# Verifiers run once for each op, and file handling once: -O3 would only slow the first build.
meshc_add_part(meshc_hot -O3 ${hot_sources})
meshc_add_part(meshc_warm -O2 ${warm_sources})
meshc_add_part(meshc_cold -O1 ${cold_sources})

# Public, because the width of the SIMD type follows from it.
if(NOT CMAKE_CXX_FLAGS MATCHES "-m(arch|cpu)=")
  foreach(option march mcpu)
    check_cxx_compiler_flag(-${option}=native MESHC_HAS_NATIVE_${option})
    if(MESHC_HAS_NATIVE_${option})
      target_compile_options(meshc_runtime PUBLIC -${option}=native)
      break()
    endif()
  endforeach()
endif()

# For those who compile against the library without CMake, as `meshc compile` does.
file(GENERATE OUTPUT public_options.txt
     CONTENT "$<JOIN:$<TARGET_PROPERTY:meshc_runtime,INTERFACE_COMPILE_OPTIONS>, >\n")
