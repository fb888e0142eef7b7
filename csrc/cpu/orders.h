// Ordering particles' variables. `depth_orders` in mfcd/core/graphs.py is the twin.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "common/layout.h"

namespace mfcd::cpu {

// Fills `order` (graphs, d) with each graph's variables by depth. False if one has a cycle.
inline bool depth_orders(const Family* families, const int32_t* parents, const int32_t* index,
                         int64_t graphs, int32_t d, int32_t* order) {
  // Particles mostly agree, so the last one's order settles most depths in the first sweep.
  std::vector<int32_t> last(d), waiting, depth(d), next(d + 1);
  std::iota(last.begin(), last.end(), 0);
  for (int64_t graph = 0; graph < graphs; ++graph, index += d, order += d) {
    std::fill(depth.begin(), depth.end(), d);  // too deep to be true
    std::fill(next.begin(), next.end(), 0);
    for (waiting = last; !waiting.empty();) {
      size_t left = 0;
      for (const int32_t v : waiting) {
        const Family& family = families[index[v]];
        int32_t deepest = -1;
        for (int32_t p = 0; p < family.parent_count; ++p) {
          deepest = std::max(deepest, depth[parents[family.parents + p]]);
        }
        if (deepest == d) {
          waiting[left++] = v;
        } else {
          depth[v] = deepest + 1;
          ++next[depth[v] + 1];
        }
      }
      if (left == waiting.size()) return false;
      waiting.resize(left);
    }
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (int32_t v = 0; v < d; ++v) order[next[depth[v]]++] = v;
    last.assign(order, order + d);
  }
  return true;
}

}  // namespace mfcd::cpu
