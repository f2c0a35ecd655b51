// The scratch memory of NMS. It has room for every box, so no candidate is ever turned away.
#pragma once

#include "candidates.h"
#include "block_group.cuh"

namespace rsedge {

constexpr int kCellsPerSide = 64;
constexpr int kBuckets = kCellsPerSide * kCellsPerSide;  // of both counting sorts: by place, and by score

// What must be zero when the kernel starts.
struct Counters {
  alignas(16) unsigned arrivals;
  int candidates, kept;
  AtomicHull extent;
  int per_cell[kBuckets], per_score[kBuckets];
};

// One picture's part of the workspace. The counters of all pictures come first, so that one memset clears them.
struct Workspace {
  Counters* counters;
  Candidate* listed;   // the candidates as they were found; later those that are kept, as they were kept
  Candidate* sorted;   // `listed` by cell; at the end, by score. An index into it is a slot
  AtomicHull* groups;  // around every 32 slots
  long long* ranks;    // by slot, like the next two
  unsigned* penalties;
  int* blockers;  // the neighbour that outranked this box when it last looked, or the box itself
  int* places;    // by index into `listed`, like the next: how many others came to its bucket before it
  int* kept_slots;

  __host__ __device__ static size_t bytes(int pictures, int boxes) {
    return pictures * (sizeof(Counters) + array_bytes(boxes));
  }

  __device__ Workspace(void* memory, int pictures, int boxes, int picture) {
    Counters* all_counters = static_cast<Counters*>(memory);
    counters = all_counters + picture;
    char* next = reinterpret_cast<char*>(all_counters + pictures) + picture * array_bytes(boxes);
    const size_t slots = slots_for(boxes);
    take(listed, slots, next), take(sorted, slots, next), take(groups, slots / kWarp, next), take(ranks, slots, next);
    take(penalties, slots, next), take(blockers, slots, next), take(places, slots, next), take(kept_slots, slots, next);
  }

 private:
  __host__ __device__ static size_t slots_for(int boxes) { return size_t(divide_up(boxes, kWarp)) * kWarp; }

  __host__ __device__ static size_t array_bytes(int boxes) {
    constexpr size_t per_slot = 2 * sizeof(Candidate) + sizeof(long long) + 4 * sizeof(int);
    return slots_for(boxes) / kWarp * (kWarp * per_slot + sizeof(AtomicHull));
  }

  template <typename T>
  __device__ static void take(T*& array, size_t count, char*& next) {
    array = reinterpret_cast<T*>(next);
    next += count * sizeof(T);
  }
};

}  // namespace rsedge
