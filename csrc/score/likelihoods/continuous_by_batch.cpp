// A continuous child whose mechanism is another one in each large batch: its slopes, curves and
// noise, and not only its offset. All remaining samples go with the largest batch.
#include <map>

#include "score/likelihoods/continuous.h"

namespace mfcd::sampler {
namespace {

constexpr int kFewestSamples = 60;  // in a batch with a mechanism of its own
// A regression's prior is made of two samples, and an offset's of one. This, less log σ, is about
// the other's log density if log σ is known to within ±2.
constexpr double kSecondSample = -2.8;

int size_of(const Group& group, size_t b) { return group.ends[b] - (b ? group.ends[b - 1] : 0); }

// The batches that leave the group, by their places in it.
std::vector<size_t> leaving(const Group& group) {
  std::vector<size_t> large;
  for (size_t b = 0; b < group.ends.size(); ++b) {
    if (size_of(group, b) >= kFewestSamples) large.push_back(b);
  }
  const auto smaller = [&](size_t a, size_t b) { return size_of(group, a) < size_of(group, b); };
  if (!large.empty()) large.erase(std::max_element(large.begin(), large.end(), smaller));
  return large;
}

struct ByBatch : Mechanism {
  enum { kPooled, kMain };  // a new sample has no batch, so it takes the mechanism of them all
  std::vector<std::shared_ptr<Mechanism>> parts;
  std::map<int, int> part_of;  // the batches that left
  int level = 0;               // of those

  Vector log_density(const Cases& cases) const override {
    return each(cases, cases.y, [](auto& part, auto& own, auto&) { return part.log_density(own); });
  }

  Vector cdf(const Cases& cases, const Vector& tie) const override {
    return each(cases, tie, [](auto& part, auto& own, auto& ties) { return part.cdf(own, ties); });
  }

  Vector quantile(const Cases& cases, const Vector& normal) const override {
    return each(cases, normal,
                [](auto& part, auto& own, auto& z) { return part.quantile(own, z); });
  }

  Matrix residuals(const Cases& cases) const override {
    const Vector pulls = each(cases, cases.y, [](auto& part, auto& own, auto&) {
      const Matrix rows = part.residuals(own);
      return Vector(rows[0], rows[0] + own.n);
    });
    Matrix out(1, cases.z.cols);
    std::copy(pulls.begin(), pulls.end(), out[0]);
    return out;
  }

  std::shared_ptr<Mechanism> drawn(Random& random) const override {
    auto draw = std::make_shared<ByBatch>(*this);
    for (auto& part : draw->parts) part = part->drawn(random);
    return draw;
  }

  // result(part, its cases, their arguments), put back in the order of the cases.
  template <class Result>
  Vector each(const Cases& cases, const Vector& arguments, Result result) const {
    std::vector<std::vector<int>> members(parts.size());
    for (int s = 0; s < cases.n; ++s) {
      const auto own = part_of.find(cases.batch[s]);
      const bool left = own != part_of.end() && cases.level[s] == level && !cases.soft[s];
      members[left ? own->second : cases.batch[s] < 0 ? kPooled : kMain].push_back(s);
    }
    Vector out(cases.n);
    for (size_t p = 0; p < parts.size(); ++p) {
      Vector own;
      for (const int s : members[p]) own.push_back(arguments[s]);
      const Cases some = cases.take(members[p]);
      if (some.n > 0) own = result(*parts[p], some, own);
      for (int s = 0; s < some.n; ++s) out[members[p][s]] = own[s];
    }
    return out;
  }
};

// Half the width of the noise's central 68%, with every parent at zero.
double noise_size(const Mechanism& mechanism, const Problem& problem, int level) {
  Cases two(2, int(problem.parents.size()));
  two.level = {level, level};
  const Vector ends = mechanism.quantile(two, {-1, 1});
  return (ends[1] - ends[0]) / 2;
}

Fitted fit(const Problem& problem) {
  Groups groups = problem.data.groups(problem.child);
  const Group& whole = *problem.data.groups(problem.child)[0];
  const std::vector<size_t> left = leaving(whole);
  groups[0] =
      part_of(whole, [&](int, size_t b) { return !std::count(left.begin(), left.end(), b); });

  Fitted all = fit_continuous(problem, groups);
  auto mechanism = std::make_shared<ByBatch>();
  mechanism->parts = {nullptr, all.mechanism}, mechanism->level = whole.level;
  for (const size_t own : left) {
    const Fitted part =
        fit_continuous(problem, {part_of(whole, [&](int, size_t b) { return b == own; })});
    all.evidence +=
        part.evidence + kSecondSample - std::log(noise_size(*part.mechanism, problem, whole.level));
    all.basis = std::max(all.basis, part.basis);
    mechanism->part_of[whole.batches[own]] = int(mechanism->parts.size());
    mechanism->parts.push_back(part.mechanism);
  }
  const Fitted pooled = fit_gaussian(problem, all.basis);
  mechanism->parts[ByBatch::kPooled] = pooled.mechanism;
  return {all.evidence, all.basis, all.evidence - pooled.evidence, mechanism};
}

bool applies(const Problem& problem) {
  const Groups& groups = problem.data.groups(problem.child);
  return problem.shapes && !problem.data.variable(problem.child).discrete() && !groups.empty() &&
         !leaving(*groups[0]).empty();
}

const bool added = add_likelihood({"continuous by batch", applies, fit});

}  // namespace
}  // namespace mfcd::sampler
