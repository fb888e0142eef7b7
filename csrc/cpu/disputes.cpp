#include "cpu/disputes.h"

#include <algorithm>
#include <vector>

namespace mfcd::cpu {
namespace {

// A long vector with few entries.
class Sums {
 public:
  explicit Sums(int32_t size) : sums_(size), used_(size), places_(size + 1) {}

  void add(int32_t place, double amount) {
    sums_[place] += amount;
    places_[count_] = place;
    count_ += !used_[place];
    used_[place] = true;
  }

  // Calls visit(place, sum) for the entries, and clears them.
  template <class Visit>
  void take(Visit visit) {
    for (int32_t at = 0; at < count_; ++at) {
      const int32_t place = places_[at];
      visit(place, sums_[place]);
      sums_[place] = 0, used_[place] = false;
    }
    count_ = 0;
  }

 private:
  std::vector<double> sums_;
  std::vector<int16_t> used_;  // not chars, which might alias anything
  std::vector<int32_t> places_;
  int32_t count_ = 0;
};

// Each design's distances by contrast.
class Tally {
 public:
  Tally(const Disputes& disputes, const Designs& designs, const Sparse<float>& tests)
      : disputes_(disputes),
        designs_(designs),
        tests_(tests),
        sums_(disputes.contrasts),
        last_setter_(disputes.contrasts, -1) {}

  // Calls visit(contrast, distance, whether it counts). `withheld` may be null.
  template <class Visit>
  void run(int64_t design, const double* withheld, Visit visit) {
    for (int at = 0; at < designs_.width; ++at) {
      const int32_t target = designs_.targets[design * designs_.width + at];
      if (target < 0) continue;
      disputes_.holds.for_each(target, [&](int32_t contrast, bool) {
        if (withheld && last_setter_[contrast] != design) sums_.add(contrast, withheld[contrast]);
        last_setter_[contrast] = design;
      });
    }
    tests_.for_each(design, [&](int32_t test, float distance) {
      disputes_.members.for_each(test, [&](int32_t each, bool) { sums_.add(each, distance); });
    });
    sums_.take([&](int32_t contrast, double distance) {
      visit(contrast, distance,
            !disputes_.only_turned[contrast] || last_setter_[contrast] == design);
    });
  }

 private:
  const Disputes& disputes_;
  const Designs& designs_;
  const Sparse<float>& tests_;
  Sums sums_;
  std::vector<int32_t> last_setter_;
};

}  // namespace

void Disputes::add(const Designs& designs, const Sparse<float>& tests, double* counted,
                   double* withheld) const {
  Tally tally(*this, designs, tests);
  for (int64_t design = 0; design < designs.count; ++design) {
    tally.run(design, nullptr, [&](int32_t contrast, double distance, bool counts) {
      (counts ? counted : withheld)[contrast] += distance;
    });
  }
}

void Disputes::gains(const Designs& designs, const Sparse<float>& tests, const Standing& standing,
                     double* result) const {
  Tally tally(*this, designs, tests);
  Sums falls(features);
  for (int64_t design = 0; design < designs.count; ++design) {
    tally.run(design, standing.withheld, [&](int32_t contrast, double distance, bool counts) {
      if (!counts || distance == 0) return;
      const double after = std::max(standing.distance[contrast] + distance, 0.0);
      const double refuted = standing.survival[contrast] - survival(after);
      odds.for_each(contrast, [&](int32_t each, double odds) { falls.add(each, refuted * odds); });
    });
    double gain = 0;
    falls.take([&](int32_t feature, double fall) {
      const double total = standing.total[feature];
      gain += weight[feature] * std::log(total / std::max(total - fall, 1.0));
    });
    result[design] = gain;
  }
}

}  // namespace mfcd::cpu
