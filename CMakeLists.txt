cmake_minimum_required(VERSION 3.18)
project(jsparse LANGUAGES NONE)

option(JSPARSE_NATIVE "Build the native CPU kernels" ON)
option(JSPARSE_SANITIZE "Build them with AddressSanitizer and UBSan" OFF)

install(DIRECTORY op_specs DESTINATION jsparse)

# Without a compiler the package is still complete: every op has an XLA lowering.
include(CheckLanguage)
if(JSPARSE_NATIVE)
  check_language(CXX)
endif()
if(NOT JSPARSE_NATIVE OR NOT CMAKE_CXX_COMPILER)
  message(WARNING "jsparse: building without native CPU kernels (no C++ compiler, or turned off)")
  return()
endif()
enable_language(CXX)
if(MSVC OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(WARNING "jsparse: building without native CPU kernels (they need GCC or Clang)")
  return()
endif()

if(NOT XLA_INCLUDE_DIR)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
    OUTPUT_VARIABLE jaxlib_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(XLA_INCLUDE_DIR "${jaxlib_dir}/include")
endif()
if(NOT EXISTS "${XLA_INCLUDE_DIR}/xla/ffi/api/ffi.h")
  message(FATAL_ERROR "jsparse: XLA's FFI headers were not found. Install jaxlib to build.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=fast -fopenmp-simd)
if(JSPARSE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

set(src "${PROJECT_SOURCE_DIR}/jsparse/kernels/cpu/src")
file(GLOB kernel_sources CONFIGURE_DEPENDS "${src}/*.cc")
add_library(jsparse_cpu MODULE ${kernel_sources})
set_target_properties(jsparse_cpu PROPERTIES PREFIX "lib" SUFFIX ".so")
target_include_directories(jsparse_cpu SYSTEM PRIVATE "${XLA_INCLUDE_DIR}")
find_package(Threads REQUIRED)
target_link_libraries(jsparse_cpu PRIVATE Threads::Threads)

# Only the inner loops get instruction-set flags; the library picks among them when it loads.
file(GLOB loop_sources CONFIGURE_DEPENDS "${src}/loops/*.cc")
function(add_loops isa)
  add_library(loops_${isa} OBJECT ${loop_sources})
  target_compile_definitions(loops_${isa} PRIVATE JSPARSE_ISA=${isa})
  # Left to the linker, where a narrow loop falls in a cache line changes its speed by a fifth.
  target_compile_options(loops_${isa} PRIVATE -falign-functions=64 -falign-loops=64 ${ARGN})
  target_link_libraries(jsparse_cpu PRIVATE loops_${isa})
endfunction()

add_loops(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" JSPARSE_X86)
if(JSPARSE_X86)
  target_compile_definitions(jsparse_cpu PRIVATE JSPARSE_X86)
  add_loops(avx2 -mavx2 -mfma -mf16c)
  add_loops(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()

# The same digest as `_source_digest` in jsparse/_core/native_library.py.
file(GLOB_RECURSE digested CONFIGURE_DEPENDS "${src}/*.cc" "${src}/*.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${digested})
foreach(path IN LISTS digested)
  file(SHA256 "${path}" file_digest)
  list(APPEND file_digests "${file_digest}")
endforeach()
list(SORT file_digests)
string(SHA256 digest "${file_digests}")
set_source_files_properties("${src}/digest.cc" PROPERTIES
                            COMPILE_DEFINITIONS "JSPARSE_SOURCE_DIGEST=\"${digest}\"")

install(TARGETS jsparse_cpu LIBRARY DESTINATION jsparse/kernels/cpu)
