# Builds the CPU library always, the CUDA kernels where nvcc is found, and the plugin where TensorRT's headers are too.
#
# Each of these can be given with -D or in the environment:
#   RSEDGE_CUDA=ON|OFF    require the CUDA kernels, or leave them out
#   CUDAARCHS=87          compile for these GPUs only; `native` is the one in this machine
#   TensorRT_ROOT=DIR     look for DIR/include/NvInferRuntime.h before the system's folders
cmake_minimum_required(VERSION 3.24)
project(rsedge LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
foreach(language CXX CUDA)
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
endforeach()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SHARED_LIBRARY_SUFFIX .so)  # the name that rsedge.native looks for, on macOS too
include_directories(plugins/include plugins/common)

function(add_rsedge_library name)
  add_library(${name} SHARED ${ARGN})
  install(TARGETS ${name} LIBRARY DESTINATION rsedge/native)
endfunction()

# Unfused arithmetic, here and under nvcc, is what makes x86, Arm and the GPU give the same bits.
add_rsedge_library(rsedge_cpu plugins/cpu/letterbox.cpp plugins/cpu/nms.cpp)
target_compile_options(rsedge_cpu PRIVATE -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-trapping-math)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Clang's `flatten` goes only one call deep, which would leave the rest without wide vectors.
  target_compile_options(rsedge_cpu PRIVATE "SHELL:-mllvm -inline-threshold=100000")
endif()

if(NOT DEFINED RSEDGE_CUDA)
  set(RSEDGE_CUDA "$ENV{RSEDGE_CUDA}")
endif()

macro(finish_without_cuda reason)
  if(RSEDGE_CUDA)
    message(FATAL_ERROR "RSEDGE_CUDA is on, but ${reason}. Name the nvcc of CUDA 12 or 13 in CUDACXX.")
  endif()
  message(STATUS "rsedge: no CUDA kernels, as ${reason}")
  return()
endmacro()

if(NOT RSEDGE_CUDA AND NOT RSEDGE_CUDA STREQUAL "")
  finish_without_cuda("RSEDGE_CUDA is off")
endif()

# JetPack installs nvcc without putting it on PATH.
if(NOT DEFINED ENV{CUDACXX} AND NOT CMAKE_CUDA_COMPILER)
  find_program(nvcc nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT nvcc)
    finish_without_cuda("nvcc was not found")
  endif()
  set(ENV{CUDACXX} ${nvcc})
endif()
# An nvcc that is too old for the system's C++ compiler must not cost its owner the CPU library.
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  finish_without_cuda("$ENV{CUDACXX} cannot compile a test program")
endif()

if(DEFINED CMAKE_CUDA_ARCHITECTURES OR DEFINED ENV{CUDAARCHS})
  set(architectures_were_named TRUE)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  finish_without_cuda("${CMAKE_CUDA_COMPILER} is older than CUDA 12")
endif()

if(NOT architectures_were_named)
  # Turing to Blackwell, with Orin (87) and Thor (110), as far as this nvcc knows them. Later GPUs compile the PTX.
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual)
  foreach(architecture 75 80 86 87 89 90 100 110 120)
    if(known MATCHES "sm_${architecture}\n")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
    endif()
  endforeach()
endif()
message(STATUS "rsedge: CUDA kernels for ${CMAKE_CUDA_ARCHITECTURES}")

# Both libraries hold NMS and a static CUDA runtime, so each is one file that needs only the driver.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xptxas=--warn-on-spills>")
add_link_options(LINKER:--exclude-libs,ALL)
add_library(cuda_nms OBJECT plugins/cuda/nms.cu)
add_rsedge_library(rsedge_cuda plugins/cuda/letterbox.cu plugins/cuda/graph.cu $<TARGET_OBJECTS:cuda_nms>)

find_path(TENSORRT_INCLUDE_DIR NvInferRuntime.h HINTS ${TensorRT_ROOT} ENV TensorRT_ROOT PATH_SUFFIXES include)
if(NOT TENSORRT_INCLUDE_DIR)
  message(STATUS "rsedge: no TensorRT plugin, as NvInferRuntime.h was not found")
  return()
endif()
file(STRINGS ${TENSORRT_INCLUDE_DIR}/NvInferRuntime.h has_plugin_v3 REGEX "IPluginV3")
if(NOT has_plugin_v3)
  message(WARNING "rsedge: no TensorRT plugin, as the headers in ${TENSORRT_INCLUDE_DIR} are older than TensorRT 10")
  return()
endif()
message(STATUS "rsedge: TensorRT plugin, from the headers in ${TENSORRT_INCLUDE_DIR}")
add_rsedge_library(rsedge_tensorrt plugins/tensorrt/soft_nms_plugin.cpp $<TARGET_OBJECTS:cuda_nms>)
target_include_directories(rsedge_tensorrt SYSTEM
                           PRIVATE ${TENSORRT_INCLUDE_DIR} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(rsedge_tensorrt PRIVATE -Wall -Wextra)
