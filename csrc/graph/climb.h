// Greedy improvement of one family among the variables that may precede it.
#pragma once

#include "graph/score.h"

namespace mfcd::sampler {

// A change is scored if the outlook puts its gain above this: outlooks are estimates.
constexpr float kWorthScoring = -2;
// A variable is tried together with a partner if its hint (χ² on 4 degrees of freedom) is above
// this.
constexpr float kStrongHint = 25;

inline bool promising(const Outlook& outlook, int v) {
  return outlook.gain[v] > kWorthScoring ||
         (!outlook.hint.empty() && outlook.hint[v] > kStrongHint);
}

// The best of the few most promising additions or removals, if it scores above `bar`.
template <class Allowed>
FamilyPtr best_step(const Score& scorer, const Family& family, double bar, Allowed allowed) {
  constexpr int kAdditionsTried = 2;
  const std::vector<float>& gain = scorer.outlook(family).gain;
  FamilyPtr best;
  const auto consider = [&](int v) {
    FamilyPtr next = scorer.toggled(family, v);
    if (next->score > bar + 1e-9) bar = next->score, best = std::move(next);
  };
  for (const int parent : family.parents) {
    if (gain[parent] > kWorthScoring) consider(parent);
  }
  if (best || int(family.parents.size()) >= scorer.most_parents(family.child)) return best;

  int leaders[kAdditionsTried], found = 0;
  for (int v = 0; v < scorer.d(); ++v) {
    const float least = found < kAdditionsTried ? kWorthScoring : gain[leaders[found - 1]];
    if (gain[v] <= least || !allowed(v) || family.has(v)) continue;
    int place = std::min(found, kAdditionsTried - 1);
    for (; place > 0 && gain[leaders[place - 1]] < gain[v]; --place)
      leaders[place] = leaders[place - 1];
    leaders[place] = v;
    found = std::min(found + 1, kAdditionsTried);
  }
  for (int place = 0; place < found && !best; ++place) consider(leaders[place]);
  return best;
}

// A pure interaction shows in no single parent's mean, but does in the size of the residuals. So
// add the variable with the strongest hint, and look one step further.
template <class Allowed>
FamilyPtr best_double_step(const Score& scorer, const Family& family, Allowed allowed) {
  const std::vector<float>& hint = scorer.outlook(family).hint;
  int lead = -1;
  for (int v = 0; v < int(hint.size()); ++v) {
    if (hint[v] > (lead < 0 ? kStrongHint : hint[lead]) && allowed(v)) lead = v;
  }
  if (lead < 0 || !scorer.may_toggle(family, lead)) return nullptr;
  const FamilyPtr halfway = scorer.toggled(family, lead);
  if (halfway->score > family.score + 1e-9) return halfway;
  return best_step(scorer, *halfway, family.score, allowed);
}

template <class Allowed>
FamilyPtr climb(const Score& scorer, FamilyPtr family, Allowed allowed) {
  while (true) {
    FamilyPtr next = best_step(scorer, *family, family->score, allowed);
    if (!next) next = best_double_step(scorer, *family, allowed);
    if (!next) return family;
    family = std::move(next);
  }
}

}  // namespace mfcd::sampler
