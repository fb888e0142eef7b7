#include "score/scorer.h"

#include "common/counters.h"
#include "common/interrupt.h"
#include "graph/graphs.h"
#include "score/coupling.h"
#include "score/outlook.h"

namespace mfcd::sampler {
namespace {

constexpr size_t kCacheBytes = size_t(320) << 20;
constexpr int kMostParents = 40;
constexpr int kMostNonlinearParents = 10;
// With curves on, this share of mechanisms is expected to be curved, but no more than so many.
constexpr double kCurvedShare = 0.25, kMostCurved = 12;
// A fitted direction's weights each cost this share of the usual half log n: they are less well
// determined than regression coefficients.
constexpr double kNetworkCost = 0.7;

uint64_t token(int variable) { return scramble(2 * uint64_t(variable) + 1); }

uint64_t key_of(int child, const Parents& parents) {
  uint64_t key = scramble(2 * uint64_t(child) + 2);
  for (const int parent : parents) key ^= token(parent);
  return key;
}

bool includes(const Parents& all, const Parents& some) {
  return std::includes(all.begin(), all.end(), some.begin(), some.end());
}

}  // namespace

Scorer::Scorer(std::shared_ptr<const Data> data, Cascade cascade,
               std::shared_ptr<const Readings> readings, std::shared_ptr<const EdgePrior> prior,
               Switches switches)
    : Score(std::move(prior)),
      data_(std::move(data)),
      cascade_(std::move(cascade)),
      readings_(std::move(readings)),
      switches_(switches),
      samples_(d()),
      networks_(d()) {
  for (int child = 0; child < d(); ++child) {
    for (const auto& group : data_->groups(child)) samples_[child] += group->count;
    // With no samples the evidence is even and the prior decides; with few, a large family would
    // fit them exactly.
    const int affordable = samples_[child] < 3 ? kMostParents : int(samples_[child] - 3) / 2;
    most_parents_.push_back(std::clamp(affordable, 3, kMostParents));
  }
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

const Outlook& Scorer::outlook(const Family& any) const {
  const ScoredFamily& family = scored(any);
  std::call_once(family.outlook_once_, [&] {
    family.outlook_ = outlook_of(*this, family);
    account(family.key,
            sizeof(float) * (family.outlook_.gain.size() + family.outlook_.hint.size()));
  });
  return family.outlook_;
}

std::vector<int> Scorer::first_order(Random& random) const {
  return order_by_explanation(*data_, random);
}

std::unique_ptr<Coupling> Scorer::coupling() const {
  return readings_->table.n == 0 ? nullptr : std::make_unique<ReadingCoupling>(*this);
}

bool Scorer::tested(int variable) const {
  return int(data_->table().rows_sparing({variable}).size()) < data_->table().n;
}

std::shared_ptr<const Score> Scorer::before_testing(const std::vector<int>& variables) const {
  constexpr size_t kMostKept = 8;  // each holds a copy of the samples
  const std::lock_guard<std::mutex> lock(earlier_mutex_);
  if (const auto known = earlier_.find(variables); known != earlier_.end()) return known->second;
  if (earlier_.size() >= kMostKept) earlier_.clear();
  const Table& table = data_->table();
  const std::vector<int> rows = readings_->table.rows_sparing(variables);
  Readings readings{readings_->table.take(rows), {}, readings_->imputation_std};
  for (const int row : rows) readings.weight.push_back(readings_->weight[row]);
  auto earlier = std::make_shared<Scorer>(
      std::make_shared<Data>(table.take(table.rows_sparing(variables)), data_->use_imputed()),
      cascade_, std::make_shared<Readings>(std::move(readings)), prior_, switches_);
  earlier->networks_ = networks_;
  return earlier_[variables] = earlier;
}

const Bends& Scorer::bends() const {
  std::call_once(bends_once_,
                 [&] { bends_ = bends_of(*data_, switches_.curves || switches_.shapes); });
  return bends_;
}

const Terms& Scorer::terms(const Family& any) const {
  const ScoredFamily& family = scored(any);
  std::call_once(family.terms_once_, [&] {
    if (data_->variable(family.child).discrete()) {  // it takes its parents' readings as exact
      family.terms_ = {family.score, Matrix(readings_->table.n, 2)};
    } else {
      family.terms_ =
          terms_of(*data_, cascade_, *readings_, family.child, family.parents, family.units);
      family.terms_.score += family.charge;
    }
    account(family.key, sizeof(double) * family.terms_.rows.values.size());
  });
  return family.terms_;
}

Regression Scorer::regression(int child, const Parents& parents, const Matrix& units) const {
  const auto moments = moments_of(*data_, cascade_, data_->groups(child), child, parents, units);
  return regress(*data_, cascade_, moments, child, parents, units);
}

std::shared_ptr<Mechanism> Scorer::mechanism(const Family& any, bool refined) const {
  const ScoredFamily& family = scored(any);
  const int contrasts = count_contrasts(*data_, family.parents);
  std::vector<Basis> only{{Matrix(family.units.rows - contrasts, family.units.cols)}};
  Matrix& units = only[0].units;
  std::copy_n(family.units[contrasts], units.values.size(), units[0]);
  if (refined && !units.empty() && !data_->variable(family.child).discrete()) {
    const Matrix fine = standing_units(*data_, family.child, family.parents, Grid::kFine);
    units.values.insert(units.values.end(), fine.values.begin(), fine.values.end());
    units.rows += fine.rows;
  }
  return likelihoods()[family.likelihood]
      .fit({*data_, cascade_, family.child, family.parents, only, switches_.shapes})
      .mechanism;
}

std::vector<std::pair<int, Fitted>> Scorer::fits(int child, const Parents& parents,
                                                 const std::vector<Basis>& bases) const {
  std::vector<std::pair<int, Fitted>> all;
  const Problem problem{*data_, cascade_, child, parents, bases, switches_.shapes};
  for (int number = 0; number < int(likelihoods().size()); ++number) {
    const Likelihood& likelihood = likelihoods()[number];
    if (likelihood.applies(problem)) all.emplace_back(number, likelihood.fit(problem));
  }
  return all;
}

std::vector<Basis> Scorer::bases(int child, const Parents& parents) const {
  std::vector<Basis> all(1);
  if (!switches_.curves || parents.empty() || samples_[child] < 3) return all;
  if (data_->variable(child).tabular() && all_tabular(*data_, parents))
    return all;  // a table bends
  for (const Grid grid : {Grid::kAdditive, Grid::kCrossed}) {
    if (parents.size() > kMostNonlinearParents) break;
    Matrix units = standing_units(*data_, child, parents, grid);
    if (!units.empty()) all.push_back({std::move(units), std::log(curved_share() / 2)});
  }
  for (const Network& network : networks_[child]) {
    if (!includes(parents, network.parents)) continue;
    all.push_back({transfer(network.units, network.parents, parents), network_prior(network)});
    break;
  }
  if (all.size() > 1) all[0].log_prior = std::log1p(-curved_share());
  return all;
}

double Scorer::score(const Network& network) const {
  return fits(network.child, network.parents, {{network.units, network_prior(network)}})[0]
             .second.evidence +
         prior_->of(network.child, network.parents);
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
  earlier_.clear();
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
  if (entry == home.families.end()) return nullptr;
  thread_local counters::Tally found(counters::families_found);
  found.add();
  return entry->second;
}

FamilyPtr Scorer::evaluate(int child, Parents parents, uint64_t key) const {
  leave_if_stopped();
  thread_local counters::Tally evaluated(counters::families_scored);
  evaluated.add();
  const std::vector<Basis> options = bases(child, parents);
  const auto all = fits(child, parents, options);
  Vector evidences;
  for (const auto& [_, fit] : all)
    evidences.push_back(std::isfinite(fit.evidence) ? fit.evidence : kUnsupported);
  const auto& [likelihood, best] =
      all[std::max_element(evidences.begin(), evidences.end()) - evidences.begin()];
  const double edges = prior_->of(child, parents);

  auto family = std::make_shared<ScoredFamily>();
  family->child = child;
  family->key = key;
  family->score = log_sum(evidences) - std::log(double(all.size())) + edges;
  family->likelihood = likelihood;
  family->units = with_contrasts(*data_, parents, options[best.basis].units);
  family->charge = best.charge + edges;
  family->parents = std::move(parents);

  account(key, sizeof(ScoredFamily) + 128 + sizeof(double) * family->units.values.size());
  Shard& home = shard(key);
  const std::lock_guard<std::mutex> lock(home.mutex);
  return home.families.emplace(key, std::move(family)).first->second;
}

double Scorer::curved_share() const { return std::min(kCurvedShare, kMostCurved / d()); }

double Scorer::network_prior(const Network& network) const {
  const double samples = std::max(samples_[network.child], 3.0);
  return std::log(curved_share()) -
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
