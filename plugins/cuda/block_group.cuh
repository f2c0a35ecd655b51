// The blocks that work on one picture, and the ways in which their threads cooperate.
#pragma once

#include <cuda/atomic>

#include "geometry.h"
#include "launch.cuh"

namespace rsedge {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFFu;

__device__ __forceinline__ int lane() { return threadIdx.x % kWarp; }

// Bit i is set if lane i's condition holds. Every lane of the warp must call it.
__device__ __forceinline__ unsigned lanes_where(bool condition) { return __ballot_sync(kAllLanes, condition); }

__device__ __forceinline__ int first_lane(unsigned mask) { return __ffs(int(mask)) - 1; }

// One row of a cooperative launch's grid. The launch guarantees that all its blocks run at once, so they can wait for
// each other. Unlike a grid group, a block group can shrink, and it does not wait for the other pictures' block groups.
class BlockGroup {
 public:
  // `arrivals` is zero at the start of the kernel.
  __device__ explicit BlockGroup(unsigned& arrivals) : arrivals_(arrivals), blocks_(gridDim.x) {}

  // Consecutive warps are in different blocks, so that a short job is spread over all multiprocessors.
  __device__ int warp() const { return threadIdx.x / kWarp * blocks_ + blockIdx.x; }
  __device__ int warps() const { return blockDim.x / kWarp * blocks_; }
  __device__ int thread() const { return warp() * kWarp + lane(); }
  __device__ int threads() const { return blockDim.x * blocks_; }

  // Wait for all threads, and see all that they wrote.
  __device__ void sync() {
    __syncthreads();
    if (blocks_ == 1) return;
    expected_ += blocks_;
    if (threadIdx.x == 0) {
      cuda::atomic_ref<unsigned, cuda::thread_scope_device> arrivals(arrivals_);
      arrivals.fetch_add(1, cuda::std::memory_order_release);
      while (int(arrivals.load(cuda::std::memory_order_acquire) - expected_) < 0) {
      }
    }
    __syncthreads();
  }

  // Keep only as many blocks as `warps` need. Returns false in the others, which must leave the kernel.
  __device__ bool shrink_to(int warps) {
    blocks_ = clamp(divide_up(warps, blockDim.x / kWarp), 1, blocks_);
    return int(blockIdx.x) < blocks_;
  }

 private:
  unsigned& arrivals_;
  int blocks_;
  unsigned expected_ = 0;
};

// A bounding box that many threads grow at once. All zeros is the empty one.
class alignas(16) AtomicHull {
 public:
  __device__ void add(Box box) {
    atomicMax(&left_, ordered(-box.x1)), atomicMax(&top_, ordered(-box.y1));
    atomicMax(&right_, ordered(box.x2)), atomicMax(&bottom_, ordered(box.y2));
  }

  __device__ Box box() const { return {-value(left_), -value(top_), value(right_), value(bottom_)}; }

 private:
  // Floats as unsigned integers of the same order, and back.
  __device__ static unsigned ordered(float value) {
    const unsigned bits = bits_as<unsigned>(value);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
  }
  __device__ static float value(unsigned order) { return bits_as<float>(order >> 31 ? order & 0x7FFFFFFFu : ~order); }

  unsigned left_, top_, right_, bottom_;
};

// The hull of the boxes of all lanes.
__device__ __forceinline__ Box warp_hull(Box box) {
  for (int distance = kWarp / 2; distance; distance /= 2) {
    box = hull(box, {__shfl_xor_sync(kAllLanes, box.x1, distance), __shfl_xor_sync(kAllLanes, box.y1, distance),
                     __shfl_xor_sync(kAllLanes, box.x2, distance), __shfl_xor_sync(kAllLanes, box.y2, distance)});
  }
  return box;
}

// The sum of `value` over this lane and those before it.
__device__ __forceinline__ int warp_running_sum(int value) {
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (lane() >= distance) value += earlier;
  }
  return value;
}

// starts[i] = counts[0] + ... + counts[i - 1], for i up to `size`. Each block works out its own copy, in shared memory,
// which is quicker than waiting for one block to do it for all.
__device__ __forceinline__ void block_prefix_sums(const int* counts, int size, int* starts) {
  __shared__ int warp_sums[kWarp];
  for (int i = threadIdx.x; i < size; i += blockDim.x) starts[i + 1] = counts[i];
  __syncthreads();

  const int share = divide_up(size, blockDim.x), first = threadIdx.x * share, end = smaller(first + share, size);
  int own = 0;
  for (int i = first; i < end; ++i) own += starts[i + 1];
  const int in_warp = warp_running_sum(own), warp = threadIdx.x / kWarp;
  if (lane() == kWarp - 1) warp_sums[warp] = in_warp;
  __syncthreads();

  int sum = in_warp - own;
  for (int earlier = 0; earlier < warp; ++earlier) sum += warp_sums[earlier];
  for (int i = first; i < end; ++i) starts[i + 1] = sum += starts[i + 1];
  if (threadIdx.x == 0) starts[0] = 0;
  __syncthreads();
}

}  // namespace rsedge
