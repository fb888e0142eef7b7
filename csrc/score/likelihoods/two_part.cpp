// A count, grade or amount whose zeros have a cause of their own, such as dropout: a logit says
// whether it is at its floor, and a mechanism of the other samples says how far above it.
#include "score/likelihoods/continuous.h"
#include "score/likelihoods/discrete.h"

namespace mfcd::sampler {
namespace {

constexpr int kFewestAbove = 30;

// By Newton's method on log Φ, which is concave.
double normal_quantile(double share) {
  const double tail = std::max(std::min(share, 1 - share), 1e-15);
  double z = -std::sqrt(-2 * std::log(2 * tail));
  for (int step = 0; step < 4; ++step) {
    const double below = normal_cdf(z);
    z -= std::log(below / tail) * below * std::sqrt(2 * M_PI) * std::exp(z * z / 2);
  }
  return share < 0.5 ? z : -z;
}

// The outcomes that stand for the floor: a discrete one of zero, or an amount's latent values,
// which lie an exponential distance below it.
struct Bottom {
  bool discrete;
  double top, spread = 1;

  explicit Bottom(const Variable& child)
      : discrete(child.discrete()), top(discrete ? 0 : child.floor) {}

  bool holds(double y) const { return y <= top; }
  double log_density(double y) const { return (y - top) / spread - std::log(spread); }
  double cdf(double y, double tie) const { return discrete ? tie : std::exp((y - top) / spread); }
  double quantile(double share) const {
    return discrete ? 0 : top + spread * std::log(share + 1e-300);
  }

  // Returns the evidence of the outcomes that it holds.
  double fit(const Cases& cases) {
    if (discrete) return 0;
    double count = 0, depth = 0;
    for (int s = 0; s < cases.n; ++s) {
      if (holds(cases.y[s])) ++count, depth += top - cases.y[s];
    }
    spread = (depth + 1) / (count + 1);  // its inverse has the prior Gamma(1, 1)
    return log_gamma(count + 1) - (count + 1) * std::log(depth + 1);
  }

  Cases whether_above(Cases cases) const {
    for (int s = 0; s < cases.n; ++s) cases.y[s] = !holds(cases.y[s]);
    return cases;
  }
};

class TwoPart : public Mechanism {
 public:
  TwoPart(Bottom bottom, std::shared_ptr<Mechanism> whether, std::shared_ptr<Mechanism> amount)
      : bottom_(bottom), whether_(std::move(whether)), amount_(std::move(amount)) {}

  Vector log_density(const Cases& cases) const override {
    Vector out = whether_->log_density(bottom_.whether_above(cases));
    const Vector above = amount_->log_density(cases), lost = overlaps(cases);
    for (int s = 0; s < cases.n; ++s) {
      out[s] += bottom_.holds(cases.y[s]) ? bottom_.log_density(cases.y[s])
                                          : above[s] - std::log1p(-lost[s]);
    }
    return out;
  }

  Vector cdf(const Cases& cases, const Vector& tie) const override {
    Vector out = amount_->cdf(cases, tie);
    const Vector low = floor_chances(cases), lost = overlaps(cases);
    for (int s = 0; s < cases.n; ++s) {
      out[s] = bottom_.holds(cases.y[s])
                   ? low[s] * bottom_.cdf(cases.y[s], tie[s])
                   : 1 - (1 - low[s]) * std::min((1 - out[s]) / (1 - lost[s]), 1.0);
    }
    return out;
  }

  Vector quantile(const Cases& cases, const Vector& normal) const override {
    const Vector low = floor_chances(cases), lost = overlaps(cases);
    Vector share(cases.n), inner(cases.n);
    for (int s = 0; s < cases.n; ++s) {
      share[s] = normal_cdf(normal[s]);
      if (share[s] >= low[s])
        inner[s] = -normal_quantile((1 - share[s]) / (1 - low[s]) * (1 - lost[s]));
    }
    Vector out = amount_->quantile(cases, inner);
    for (int s = 0; s < cases.n; ++s) {
      if (share[s] < low[s]) out[s] = bottom_.quantile(share[s] / low[s]);
    }
    return out;
  }

  // Each part's, at unit size, added up: a cause of more is mostly also a cause of any.
  Matrix residuals(const Cases& cases) const override {
    Matrix sum = whether_->residuals(bottom_.whether_above(cases));
    Matrix above = amount_->residuals(cases);
    for (int s = 0; s < cases.n; ++s) above[0][s] *= !bottom_.holds(cases.y[s]);
    const double ratio = dot(sum[0], sum[0], cases.n) / (dot(above[0], above[0], cases.n) + 1e-12);
    sum.add(above, std::sqrt(ratio));
    return sum;
  }

  std::shared_ptr<Mechanism> drawn(Random& random) const override {
    const auto whether = whether_->drawn(random);
    return std::make_shared<TwoPart>(bottom_, whether, amount_->drawn(random));
  }

 private:
  Vector floor_chances(Cases cases) const {
    std::fill(cases.y.begin(), cases.y.end(), 0.0);
    Vector out = whether_->log_density(cases);
    for (double& entry : out) entry = std::min(std::exp(entry), 1 - 1e-9);
    return out;
  }

  // The chance that the amount's mechanism gives to the floor, and that is taken from it.
  Vector overlaps(Cases cases) const {
    std::fill(cases.y.begin(), cases.y.end(), bottom_.top);
    Vector out = amount_->cdf(cases, Vector(cases.n, 1.0));
    for (double& entry : out) entry = std::min(entry, 1 - 1e-9);
    return out;
  }

  Bottom bottom_;
  std::shared_ptr<Mechanism> whether_, amount_;
};

Groups groups_above(const Problem& problem, const Bottom& bottom) {
  const double* y = problem.data.table().outcome(problem.child);
  Groups groups;
  for (const auto& whole : problem.data.groups(problem.child)) {
    auto part = part_of(*whole, [&](int row, size_t) { return !bottom.holds(y[row]); });
    if (!part->rows.empty()) groups.push_back(std::move(part));
  }
  return groups;
}

Fitted fit_amount(const Problem& problem, const Groups& groups) {
  Variable child = problem.data.variable(problem.child);
  if (!child.discrete()) return fit_continuous(problem, groups);
  const Cases cases =
      cases_of(problem.data.table(), rows_of(groups), problem.child, problem.parents);
  child.cuts[0] = 1;
  if (child.cuts[1] == 1) child.cuts.erase(child.cuts.begin());
  if (child.kind == Kind::kOrdinal) return fit_ordered(problem, child, cases);
  Fitted best = fit_negative_binomial(problem, cases, true);
  if (child.bins() < 2) return best;
  const Fitted ordered = fit_ordered(problem, child, cases);
  const double evidence = log_sum({best.evidence, ordered.evidence}) - std::log(2.0);
  if (ordered.evidence > best.evidence) best = ordered;
  best.evidence = evidence;
  return best;
}

Fitted fit(const Problem& problem) {
  const Variable& child = problem.data.variable(problem.child);
  const Cases cases = distinct_cases(problem.data, problem.child, problem.parents);
  Bottom bottom(child);
  const double within = bottom.fit(cases);
  const Fitted whether =
      fit_logit(problem, {Kind::kOrdinal, {0, 1, 2}}, bottom.whether_above(cases));
  const Fitted amount = fit_amount(problem, groups_above(problem, bottom));

  Fitted all{within + whether.evidence + amount.evidence, std::max(whether.basis, amount.basis), 0,
             std::make_shared<TwoPart>(bottom, whether.mechanism, amount.mechanism)};
  if (!child.discrete()) all.charge = all.evidence - fit_gaussian(problem, all.basis).evidence;
  return all;
}

bool applies(const Problem& problem) {
  const Variable& child = problem.data.variable(problem.child);
  const bool has_floor =
      child.discrete() ? child.cuts[0] == 0 && child.cuts.back() > 2 : std::isfinite(child.floor);
  if (!problem.shapes || !has_floor || child.kind == Kind::kCategorical) return false;
  const Groups above = groups_above(problem, Bottom(child));
  return !above.empty() && above[0]->count >= kFewestAbove + 2 * problem.parents.size();
}

const bool added = add_likelihood({"two-part", applies, fit});

}  // namespace
}  // namespace mfcd::sampler
