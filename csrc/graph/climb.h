// Greedy improvement of one family among the variables that may precede it.
#pragma once

#include "graph/score.h"

namespace mfcd::sampler {

// The two changes with the highest estimates, of those that are worth scoring.
struct Leaders {
  Outlook::Change first, second;

  explicit Leaders(float least) : first{-1, least}, second(first) {}

  void offer(Outlook::Change change) {
    second = change;
    if (second.gain > first.gain) std::swap(first, second);
  }
};

// The best of the few most promising removals or else additions, if it scores above `bar`.
template <class Allowed>
FamilyPtr best_step(const Score& scorer, const Family& family, double bar, Allowed allowed) {
  const Outlook& outlook = scorer.outlook(family);
  FamilyPtr best;
  const auto consider = [&](int v) {
    FamilyPtr next = scorer.toggled(family, v);
    if (next->score > bar + 1e-9) bar = next->score, best = std::move(next);
  };
  const auto consider_leaders = [&](const Leaders& leaders) {
    if (leaders.first.variable >= 0) consider(leaders.first.variable);
    if (leaders.second.variable >= 0 && !best) consider(leaders.second.variable);
  };

  Leaders removals(float(bar - family.score) - outlook.slack), additions(-outlook.slack);
  for (size_t p = 0; p < family.parents.size(); ++p) {
    const float gain = outlook.removals[p];
    if (gain == INFINITY) {
      consider(family.parents[p]);
    } else if (gain > removals.second.gain) {
      removals.offer({family.parents[p], gain});
    }
  }
  consider_leaders(removals);
  if (best || int(family.parents.size()) >= scorer.most_parents(family.child)) return best;
  for (const Outlook::Change& each : outlook.additions) {
    if (allowed(each.variable) & (each.gain > additions.second.gain)) additions.offer(each);
  }
  consider_leaders(additions);
  return best;
}

// A pure interaction shows in no single parent's mean, but does in the size of the residuals. So
// add the variable with the strongest hint, and look one step further.
template <class Allowed>
FamilyPtr best_double_step(const Score& scorer, const Family& family, Allowed allowed) {
  const std::vector<int>& hinted = scorer.outlook(family).hinted;
  const auto lead = std::find_if(hinted.begin(), hinted.end(), allowed);
  if (lead == hinted.end() || !scorer.may_toggle(family, *lead)) return nullptr;
  const FamilyPtr halfway = scorer.toggled(family, *lead);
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
