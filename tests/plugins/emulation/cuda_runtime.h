// As much of CUDA as the kernels use, for a host compiler, so that their own source runs under the sanitizers.
//
// A block is an operating-system thread, and each of its CUDA threads is a fibre. Device memory is host memory, and a
// launch returns when it has finished. ThreadSanitizer is told only of the ordering that CUDA promises: __syncthreads
// orders memory, and warp votes and shuffles do not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#define CUDART_VERSION 12060
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorIllegalState };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxThreadsPerBlock };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
using cudaStream_t = struct Stream*;
using cudaGraph_t = struct Graph*;
using cudaGraphExec_t = struct Graph*;

namespace emulation {

struct Place {
  dim3 thread, block, block_size, grid_size;
};

const Place& place();

// Every lane hands in a word, and gets those of all 32.
const uint32_t* exchange(uint32_t word);

cudaError_t launch(dim3 grid, dim3 block, bool cooperative, std::function<void()> kernel);

template <typename T>
T shuffle(T value, unsigned from) {
  uint32_t word;
  memcpy(&word, &value, sizeof word);
  memcpy(&value, exchange(word) + from, sizeof word);
  return value;
}

template <typename T, typename Combine>
T update(T* address, Combine combine) {
  T old = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(address, &old, combine(old), true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return old;
}

}  // namespace emulation

#define threadIdx (emulation::place().thread)
#define blockIdx (emulation::place().block)
#define blockDim (emulation::place().block_size)
#define gridDim (emulation::place().grid_size)

void __syncthreads();
unsigned __ballot_sync(unsigned mask, bool condition);
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

template <typename T>
T __shfl_xor_sync(unsigned, T value, int bits) {
  return emulation::shuffle(value, threadIdx.x % 32 ^ bits);
}

template <typename T>
T __shfl_up_sync(unsigned, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return emulation::shuffle(value, lane >= distance ? lane - distance : lane);
}

template <typename T>
T __reduce_max_sync(unsigned, T value) {
  const uint32_t* words = emulation::exchange(uint32_t(value));
  for (int lane = 0; lane < 32; ++lane) value = T(words[lane]) > value ? T(words[lane]) : value;
  return value;
}

template <typename T>
T atomicAdd(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <typename T>
T atomicMin(T* address, T value) {
  return emulation::update(address, [=](T old) { return value < old ? value : old; });
}

template <typename T>
T atomicMax(T* address, T value) {
  return emulation::update(address, [=](T old) { return value > old ? value : old; });
}

template <typename Job>
cudaError_t cudaLaunchKernel(void (*kernel)(Job), dim3 grid, dim3 block, void** arguments, size_t, cudaStream_t) {
  return emulation::launch(grid, block, false, [kernel, job = *static_cast<Job*>(*arguments)] { kernel(job); });
}

template <typename Job>
cudaError_t cudaLaunchCooperativeKernel(void (*kernel)(Job), dim3 grid, dim3 block, void** arguments, size_t,
                                        cudaStream_t) {
  return emulation::launch(grid, block, true, [kernel, job = *static_cast<Job*>(*arguments)] { kernel(job); });
}

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaMemsetAsync(void* address, int byte, size_t size, cudaStream_t stream);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, void* nodes, size_t* count);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable);
