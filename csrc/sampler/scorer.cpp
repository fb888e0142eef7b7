#include "sampler/scorer.h"

#include "sampler/outlook.h"
#include "sampler/random.h"
#include "sampler/shape.h"

namespace mfcd::sampler {
namespace {

constexpr size_t kCacheBytes = size_t(320) << 20;
constexpr int kMostParents = 40;
constexpr int kMostNonlinearParents = 10;
// Log prior of a nonlinear basis against a linear one. It keeps chance curvature in linear data
// from orienting an edge.
constexpr double kNonlinearPrior = -4;
// A fitted direction's weights each cost this share of the usual half log n: they are less well
// determined than regression coefficients.
constexpr double kNetworkCost = 0.7;
// The standing basis: per parent, some units along it alone and some across all parents.
constexpr int kAxisUnits = 3, kMixedUnits = 4, kMostUnits = 28;
constexpr double kSteepness = 3;  // a unit bends over about a third of a standard deviation

uint64_t token(int variable) { return scramble(2 * uint64_t(variable) + 1); }

uint64_t key_of(int child, const Parents& parents) {
  uint64_t key = scramble(2 * uint64_t(child) + 2);
  for (const int parent : parents) key ^= token(parent);
  return key;
}

// A unit's direction depends on the variables and not on their places in the family, so that
// neighbouring families get similar bases and their scores differ little by chance.
Matrix standing_units(const Group& group, const Parents& parents) {
  const int k = int(parents.size());
  const int each = k == 1 ? 2 * kAxisUnits : std::min(kAxisUnits + kMixedUnits, kMostUnits / k);
  const int on_axis = k == 1 ? each : each * kAxisUnits / (kAxisUnits + kMixedUnits);
  std::vector<int> index{0};
  for (const int parent : parents) index.push_back(parent + 1);
  const Matrix moments = submatrix(group.all.gram, index);

  Matrix units(k * each, k + 1);
  Vector direction(k + 1);
  for (int h = 0; h < units.rows; ++h) {
    const int lead = h / each, number = h % each;
    const bool mixed = number >= on_axis;
    for (int p = 0; p < k; ++p) {
      Random random{uint64_t(parents[lead]), uint64_t(number), uint64_t(parents[p])};
      direction[p + 1] = p == lead ? 1 : mixed ? 3 * random.uniform() - 1.5 : 0;
    }
    const double mean = dot(moments[0], direction.data(), k + 1) / moments[0][0];
    const double square = quadratic(moments, direction) / moments[0][0];
    const double std = std::sqrt(std::max(square - mean * mean, 1e-6));
    const double place =
        mixed ? (number - on_axis + 0.5) / (each - on_axis) : (number + 0.5) / on_axis;
    const double knot = (2 * place - 1) * (mixed ? 1.2 : 2);
    for (int p = 1; p <= k; ++p) units[h][p] = kSteepness * direction[p] / std;
    units[h][0] = -kSteepness * (mean / std + knot);
  }
  return units;
}

bool includes(const Parents& all, const Parents& some) {
  return std::includes(all.begin(), all.end(), some.begin(), some.end());
}

}  // namespace

Parents toggle(Parents parents, int parent) {
  const auto place = std::lower_bound(parents.begin(), parents.end(), parent);
  if (place != parents.end() && *place == parent) {
    parents.erase(place);
  } else {
    parents.insert(place, parent);
  }
  return parents;
}

Matrix transfer(const Matrix& units, const Parents& from, const Parents& to) {
  Matrix out(units.rows, int(to.size()) + 1);
  for (int h = 0; h < units.rows; ++h) {
    out[h][0] = units[h][0];
    for (size_t p = 0; p < to.size(); ++p) {
      const auto place = std::find(from.begin(), from.end(), to[p]);
      if (place != from.end()) out[h][p + 1] = units[h][place - from.begin() + 1];
    }
  }
  return out;
}

Scorer::Scorer(std::shared_ptr<const Data> data, Cascade cascade, Readings readings,
               Matrix log_odds, bool nonlinear)
    : data_(std::move(data)),
      cascade_(std::move(cascade)),
      readings_(std::move(readings)),
      log_odds_(std::move(log_odds)),
      nonlinear_(nonlinear),
      samples_(d()),
      networks_(d()) {
  if (nonlinear_) bends_ = bends_of(data_->table());
  for (int child = 0; child < d(); ++child) {
    for (const auto& group : data_->groups(child)) samples_[child] += group->count;
    // With no samples the evidence is even and the prior decides; with few, a large family would
    // fit them exactly.
    const int affordable = samples_[child] < 3 ? kMostParents : int(samples_[child] - 3) / 2;
    most_parents_.push_back(std::min(affordable, kMostParents));
  }
}

bool Scorer::may_toggle(const Family& family, int parent) const {
  if (!std::isfinite(log_odds(family.child, parent))) return false;
  return int(family.parents.size()) < most_parents(family.child) || family.has(parent);
}

FamilyPtr Scorer::family(int child, const Parents& parents) const {
  const uint64_t key = key_of(child, parents);
  FamilyPtr known = find(key);
  return known ? known : evaluate(child, parents, key);
}

FamilyPtr Scorer::toggled(const Family& family, int parent) const {
  const uint64_t key = family.key ^ token(parent);
  FamilyPtr known = find(key);
  return known ? known : evaluate(family.child, toggle(family.parents, parent), key);
}

const Outlook& Scorer::outlook(const Family& family) const {
  std::call_once(family.outlook_once_, [&] {
    family.outlook_ =
        nonlinear_ ? curved_outlook(*this, family, bends_) : linear_outlook(*this, family);
    account(family.key,
            sizeof(float) * (family.outlook_.gain.size() + family.outlook_.hint.size()));
  });
  return family.outlook_;
}

const Terms& Scorer::terms(const Family& family) const {
  std::call_once(family.terms_once_, [&] {
    family.terms_ =
        terms_of(*data_, cascade_, readings_, family.child, family.parents, family.units);
    family.terms_.score += family.charge;
    account(family.key, sizeof(double) * family.terms_.rows.values.size());
  });
  return family.terms_;
}

Regression Scorer::regression(const Family& family) const {
  const auto moments = moments_of(*data_, cascade_, data_->groups(family.child), family.child,
                                  family.parents, family.units);
  return regress(moments, cascade_, family.child, int(family.parents.size()), family.units.rows);
}

double Scorer::score(const Network& network) const {
  const auto [gaussian, shape] = evidence(network.child, network.parents, network.units);
  return gaussian + shape + network_prior(network) + edge_prior(network.child, network.parents);
}

void Scorer::add_networks(const std::vector<Network>& networks) {
  for (const Network& network : networks) {
    std::vector<Network>& own = networks_[network.child];
    const auto same = std::find_if(
        own.begin(), own.end(), [&](const Network& old) { return old.parents == network.parents; });
    if (same != own.end() && same->score >= network.score) continue;
    (same == own.end() ? own.emplace_back() : *same) = network;
    std::stable_sort(own.begin(), own.end(),
                     [](const Network& a, const Network& b) { return a.score > b.score; });
  }
  std::vector<std::vector<const Parents*>> fresh(d());
  for (const Network& network : networks) fresh[network.child].push_back(&network.parents);
  for (Shard& each : shards_) {
    for (auto entry = each.families.begin(); entry != each.families.end();) {
      const Family& family = *entry->second;
      const bool stale =
          std::any_of(fresh[family.child].begin(), fresh[family.child].end(),
                      [&](const Parents* p) { return includes(family.parents, *p); });
      entry = stale ? each.families.erase(entry) : std::next(entry);
    }
  }
}

FamilyPtr Scorer::find(uint64_t key) const {
  Shard& home = shard(key);
  const std::lock_guard<std::mutex> lock(home.mutex);
  const auto entry = home.families.find(key);
  return entry == home.families.end() ? nullptr : entry->second;
}

FamilyPtr Scorer::evaluate(int child, Parents parents, uint64_t key) const {
  auto family = std::make_shared<Family>();
  family->child = child;
  family->key = key;
  const double edges = edge_prior(child, parents);
  family->score = -INFINITY;
  const auto consider = [&](Matrix units, double prior) {
    const auto [gaussian, shape] = evidence(child, parents, units);
    const double charge = edges + prior + shape;
    if (gaussian + charge <= family->score) return;
    family->units = std::move(units), family->charge = charge, family->score = gaussian + charge;
  };
  consider({}, 0);
  if (nonlinear_ && !parents.empty() && samples_[child] >= 3) {
    if (parents.size() <= kMostNonlinearParents) {
      consider(standing_units(*data_->groups(child)[0], parents), kNonlinearPrior);
    }
    for (const Network& network : networks_[child]) {
      if (!includes(parents, network.parents)) continue;
      consider(transfer(network.units, network.parents, parents), network_prior(network));
      break;
    }
  }
  family->parents = std::move(parents);

  account(key, sizeof(Family) + 128 + sizeof(double) * family->units.values.size());
  Shard& home = shard(key);
  const std::lock_guard<std::mutex> lock(home.mutex);
  return home.families.emplace(key, std::move(family)).first->second;
}

std::pair<double, double> Scorer::evidence(int child, const Parents& parents,
                                           const Matrix& units) const {
  auto moments = moments_of(*data_, cascade_, data_->groups(child), child, parents, units);
  const Regression fit = regress(moments, cascade_, child, int(parents.size()), units.rows);
  if (fit.weights.empty()) return {samples_[child] >= 3 ? kUnsupported : fit.evidence, 0};
  if (!nonlinear_) return {fit.evidence, 0};
  Moments& first = moments[0];
  if (units.empty()) first.features = data_->gather(*first.group, child, parents, fit.features + 1);
  return {fit.evidence, shape_gain(*first.group, first.features, fit, cascade_.temperature)};
}

double Scorer::edge_prior(int child, const Parents& parents) const {
  double sum = 0;
  for (const int parent : parents) sum += required(child, parent) ? 0 : log_odds(child, parent);
  return sum;
}

double Scorer::network_prior(const Network& network) const {
  const double samples = std::max(samples_[network.child] / cascade_.temperature, 3.0);
  return kNonlinearPrior -
         kNetworkCost * double(network.units.values.size()) * std::log(samples) / 2;
}

// A score depends on nothing but its family, so forgetting some changes no result.
void Scorer::account(uint64_t key, size_t bytes) const {
  Shard& home = shard(key);
  const std::lock_guard<std::mutex> lock(home.mutex);
  if ((home.bytes += bytes) <= kCacheBytes / kShards) return;
  home.families.clear();
  home.bytes = 0;
}

}  // namespace mfcd::sampler
