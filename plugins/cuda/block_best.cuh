// Finding the best-ranked box in a warp, and in a block.
#pragma once

#include "block_group.cuh"
#include "candidates.h"

namespace rsedge {

template <typename Word>
__device__ __forceinline__ Word warp_max(Word value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  for (int bit = kWarp / 2; bit; bit /= 2) value = larger(value, __shfl_xor_sync(kAllLanes, value, bit));
  return value;
#else
  return __reduce_max_sync(kAllLanes, value);
#endif
}

// The first lane that has the highest rank. Every lane of the warp must call it.
__device__ __forceinline__ int warp_best_lane(long long rank) {
  const int high = int(rank >> 32);
  const bool has_best_high = high == warp_max(high);
  const unsigned low = has_best_high ? unsigned(rank) : 0u;
  const bool has_best_low = low == warp_max(low);
  return first_lane(lanes_where(has_best_high && has_best_low));
}

// Shared memory through which all the threads of a block learn which of them has the best box, in one barrier.
class BlockBest {
 public:
  struct Entry {
    Box box;
    long long rank;
    int class_id;
  };

  // `step` goes up by one with each call. `best_lane` is warp_best_lane(rank), which seldom changes between calls.
  __device__ __forceinline__ Entry among(int step, long long rank, int best_lane, const Candidate& own) {
    // Two sets in turn, since a quick warp writes for the next step while a slow one still reads this one.
    const int set = step % 2, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
    if (lane() == best_lane) ranks_[set][warp] = rank, boxes_[set][warp] = own.box, classes_[set][warp] = own.class_id;
    __syncthreads();
    const int best = warp_best_lane(ranks_[set][smaller(lane(), warps - 1)]);
    return {boxes_[set][best], ranks_[set][best], classes_[set][best]};
  }

 private:
  Box boxes_[2][kWarp];
  long long ranks_[2][kWarp];
  int classes_[2][kWarp];
};

}  // namespace rsedge
