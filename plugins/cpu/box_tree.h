// The CPU's spatial index: a packed R-tree from which boxes can be removed.
#pragma once

#include <vector>

#include "geometry.h"
#include "lanes.h"

namespace rsedge {

// Every 16 consecutive boxes share a leaf, every 16 leaves a parent, and so on. Any order of boxes gives the right
// answers; one that keeps neighbours together gives them quickly. Unlike a grid, it needs no cell size.
class BoxTree {
 public:
  template <typename BoxAt>
  void build(int count, BoxAt box_at) {
    nodes_.clear();
    depth_ = 0;
    count = add_level(count, box_at);
    while (count > 1) {
      const int below = first_node_[depth_ - 1];
      count = add_level(count, [&](int child) { return nodes_[below + child].extent(); });
    }
  }

  Box box(int slot) const { return nodes_[slot / kLanes].box(slot % kLanes); }

  void remove(int slot) {
    for (int level = 0; level < depth_; ++level, slot /= kLanes) {
      uint32_t& present = nodes_[first_node_[level] + slot / kLanes].present;
      present &= ~(1u << slot % kLanes);
      if (present) return;
    }
  }

  // Writes the slots of the boxes that intersect `query` to `found`, and returns their number.
  // Both `found` and `scratch` have room for every box, and kLanes more.
  template <typename Set>
  int search(Box query, int* found, int* scratch) const {
    int* parents = depth_ % 2 ? scratch : found;
    int* children = depth_ % 2 ? found : scratch;
    parents[0] = 0;
    int count = 1;
    for (int level = depth_ - 1; level >= 0; --level) {
      int hits = 0;
      for (int i = 0; i < count; ++i) {
        const int parent = parents[i];
        const Node& node = nodes_[first_node_[level] + parent];
        const uint32_t mask = lanes_where<Set>([&](int lane) { return intersects(query, node.box(lane)); });
        hits += list_lanes(Set(), mask & node.present, parent * kLanes, children + hits);
      }
      std::swap(parents, children);
      count = hits;
    }
    return count;
  }

 private:
  struct alignas(64) Node {
    float x1[kLanes], y1[kLanes], x2[kLanes], y2[kLanes];
    uint32_t present;

    Box box(int lane) const { return {x1[lane], y1[lane], x2[lane], y2[lane]}; }

    Box extent() const {
      Box all = no_box();
      for (int lane = 0; lane < kLanes; ++lane) all = hull(all, box(lane));
      return all;
    }
  };

  // Returns the number of nodes that the level has.
  template <typename BoxAt>
  int add_level(int count, BoxAt box_at) {
    first_node_[depth_++] = int(nodes_.size());
    for (int first = 0; first < count; first += kLanes) {
      Node node;
      node.present = (1u << smaller(count - first, kLanes)) - 1;
      for (int lane = 0; lane < kLanes; ++lane) {
        const Box box = first + lane < count ? box_at(first + lane) : no_box();
        node.x1[lane] = box.x1, node.y1[lane] = box.y1, node.x2[lane] = box.x2, node.y2[lane] = box.y2;
      }
      nodes_.push_back(node);
    }
    return (count + kLanes - 1) / kLanes;
  }

  std::vector<Node> nodes_;  // level by level, leaves first
  int first_node_[8] = {};   // 16^8 boxes are more than an int counts
  int depth_ = 0;
};

}  // namespace rsedge
