// From the distances of tests to those of contrasts, and on to the information about features.
// mfcd/design/disputes.py has the terms.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/layout.h"

namespace mfcd::cpu {

// Compressed sparse rows.
template <class T>
struct Sparse {
  const int64_t* first;
  const int32_t* column;
  const T* value;

  // Calls visit(column, value).
  template <class Visit>
  void for_each(int64_t row, Visit visit) const {
    for (int64_t at = first[row]; at < first[row + 1]; ++at) visit(column[at], value[at]);
  }
};

// What is left of a false alternative's odds, at this Bhattacharyya distance from the truth.
inline double survival(double distance) {
  return std::exp(-distance) / std::sqrt(1 + 2 * distance);
}

// What some experiments leave open.
struct Standing {
  const double *distance, *survival;  // (contrasts)
  const double* total;                // (features) 1 + the odds against the truth
  const double* withheld;  // (contrasts) what the shared targets show that does not count yet
};

struct Disputes {
  int32_t contrasts, features;
  const bool* only_turned;  // (contrasts) these count only designs that set one of their variables
  Sparse<bool> members;     // (tests, contrasts)
  Sparse<bool> holds;       // (d, contrasts) the variables of those that only turn edges
  Sparse<double> odds;      // (contrasts, features)
  const double* weight;     // (features)

  // Adds the distances of `tests` (designs, tests) to `counted` or `withheld` (contrasts).
  void add(const Designs& designs, const Sparse<float>& tests, double* counted,
           double* withheld) const;

  // (designs) each one's fall of Σ weight · log(total).
  void gains(const Designs& designs, const Sparse<float>& tests, const Standing& standing,
             double* result) const;
};

}  // namespace mfcd::cpu
