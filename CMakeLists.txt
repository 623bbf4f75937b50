cmake_minimum_required(VERSION 3.24)
project(logjoint LANGUAGES CXX)

option(LOGJOINT_PYTHON "Build the Python extension" ON)
option(LOGJOINT_TESTS "Build the C++ tests" OFF)
option(LOGJOINT_IN_PLACE "Put the libraries in python/logjoint, to run from the checkout" OFF)
set(LOGJOINT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_INSTALL_RPATH "$ORIGIN")
if(LOGJOINT_IN_PLACE)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/logjoint")
endif()

# Error-free transformations need every product and sum rounded as written.
add_compile_options(-Wall -Wextra -Wno-psabi -fno-math-errno -ffp-contract=off)
if(LOGJOINT_SANITIZE)
  add_compile_options(-fsanitize=${LOGJOINT_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${LOGJOINT_SANITIZE})
endif()

if(LOGJOINT_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
    OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(pybind11 CONFIG REQUIRED)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
    OUTPUT_VARIABLE eigency_dir OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
# Not cached: pip's build environment is somewhere else each time.
find_path(eigen_dir Eigen/Core HINTS "${EIGEN_ROOT}" "${eigency_dir}/eigen"
          PATH_SUFFIXES eigen3 NO_CACHE REQUIRED)
include_directories(cpp)
include_directories(SYSTEM "${eigen_dir}")
find_package(Threads REQUIRED)

# Each family or function is a header. One source file includes them all, which keeps builds short.
file(GLOB formula_headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/cpp"
     cpp/densities/families/*.hpp cpp/densities/functions/*.hpp)
list(TRANSFORM formula_headers REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" formula_includes ${formula_headers})
file(CONFIGURE OUTPUT generated/formula_headers.hpp CONTENT "${formula_includes}")
include_directories("${PROJECT_BINARY_DIR}/generated")

# A file named *.simd.cpp is built once for each instruction set. Each set has a shared object of
# its own, because linked objects would share inline functions and crash older processors.
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS cpp/*.simd.cpp)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "\\.simd\\.cpp$|/cpp/bindings/|/cpp/tests/")
set(levels baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND levels avx2 avx512)
endif()
set(avx2_flags -mavx2 -mfma)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512vl -mavx512bw)

add_library(logjoint_core OBJECT ${core_sources})
target_link_libraries(logjoint_core PUBLIC Threads::Threads)
foreach(level IN LISTS levels)
  add_library(logjoint_${level} SHARED ${simd_sources})
  target_compile_options(logjoint_${level} PRIVATE ${${level}_flags})
  target_compile_definitions(logjoint_${level} PRIVATE LOGJOINT_LEVEL=${level})
  target_link_options(logjoint_${level} PRIVATE
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/math/level.map")
  target_link_libraries(logjoint_core PUBLIC logjoint_${level})
  install(TARGETS logjoint_${level} LIBRARY DESTINATION logjoint)
endforeach()

if(LOGJOINT_PYTHON)
  file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE logjoint_core)
  if(SKBUILD OR LOGJOINT_SANITIZE)
    # As one unit, the bindings compile pybind11 once. Apart, they rebuild sooner after an edit.
    set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  install(TARGETS _core LIBRARY DESTINATION logjoint)
endif()

if(LOGJOINT_TESTS)
  enable_testing()
  file(GLOB test_sources CONFIGURE_DEPENDS cpp/tests/*.cpp)
  add_executable(logjoint_tests ${test_sources})
  target_link_libraries(logjoint_tests PRIVATE logjoint_core)
  foreach(level IN LISTS levels)
    add_test(NAME core_${level} COMMAND logjoint_tests)
    set_tests_properties(core_${level} PROPERTIES ENVIRONMENT LOGJOINT_SIMD=${level})
  endforeach()
endif()
