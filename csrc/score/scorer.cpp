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
      networks_(d()),
      caches_(d()) {
  std::map<double, std::shared_ptr<const Counts>> by_count;
  for (int child = 0; child < d(); ++child) {
    const Groups& groups = data_->groups(child);
    double pooled = 0;
    for (size_t g = 0; g < groups.size(); ++g)
      samples_[child] += groups[g]->count, pooled += is_pooled(groups, g) * groups[g]->count;
    if (!by_count.count(pooled)) by_count[pooled] = std::make_shared<Counts>(pooled);
    counts_.push_back(by_count[pooled]);
    const Variable& variable = data_->variable(child);
    straight_.push_back(!switches.curves && !switches.shapes && !variable.discrete() &&
                        !variable.passes_cut && groups.size() == 1 &&
                        links_of(cascade_, child, groups[0]->level, groups[0]->soft, 0, 1).empty());
    // With no samples the evidence is even and the prior decides; with few, a large family would
    // fit them exactly.
    const int affordable = samples_[child] < 3 ? kMostParents : int(samples_[child] - 3) / 2;
    most_parents_.push_back(std::clamp(affordable, 3, kMostParents));
  }
}

FamilyPtr Scorer::family(int child, const Parents& parents) const {
  const uint64_t key = key_of(child, parents);
  FamilyPtr known = find(child, key);
  return known ? std::move(known) : evaluate(child, parents, key);
}

FamilyPtr Scorer::toggled(const Family& family, int parent) const {
  const uint64_t key = family.key ^ token(parent);
  FamilyPtr known = find(family.child, key);
  return known ? std::move(known) : evaluate(family.child, toggle(family.parents, parent), key);
}

const Outlook& Scorer::outlook(const Family& any) const {
  const ScoredFamily& family = scored(any);
  if (family.has_outlook_.load(std::memory_order_acquire)) return family.outlook_;
  Outlook outlook = outlook_of(*this, family);
  const auto lock = caches_[family.child].lock();
  if (!family.has_outlook_) {
    charge(family.child, 64 + sizeof(Outlook::Change) * outlook.additions.size());
    family.outlook_ = std::move(outlook);
    family.has_outlook_.store(true, std::memory_order_release);
  }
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
  if (family.has_terms_.load(std::memory_order_acquire)) return *family.terms_;
  Terms terms;
  if (data_->variable(family.child).discrete()) {  // it takes its parents' readings as exact
    terms = {family.score, Matrix()};
  } else {
    terms = terms_of(*data_, cascade_, *readings_, family.child, family.parents, family.units,
                     !switches_.curves);
    terms.score += family.charge;
  }
  const auto lock = caches_[family.child].lock();
  if (!family.has_terms_) {
    charge(family.child, sizeof(double) * terms.rows.values.size());
    family.terms_ = std::make_unique<Terms>(std::move(terms));
    family.has_terms_.store(true, std::memory_order_release);
  }
  return *family.terms_;
}

bool Scorer::is_straight(int child, const Parents& parents) const {
  return straight_[child] && is_supported(samples_[child], int(parents.size())) &&
         !(data_->has_categories() && count_contrasts(*data_, parents) > 0);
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
    const Matrix fine = standing_basis(*data_, family.child, family.parents, Grid::kFine).units;
    units.values.insert(units.values.end(), fine.values.begin(), fine.values.end());
    units.rows += fine.rows;
  }
  return likelihoods()[family.likelihood]
      .fit({*data_, cascade_, family.child, family.parents, only, switches_.shapes})
      .mechanism;
}

std::vector<std::pair<int, Fitted>> Scorer::fits(int child, const Parents& parents,
                                                 const std::vector<Basis>& bases,
                                                 bool foretells) const {
  std::vector<std::pair<int, Fitted>> all;
  const Problem problem{*data_, cascade_, child, parents, bases, switches_.shapes, foretells};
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
    Basis basis = standing_basis(*data_, child, parents, grid);
    basis.log_prior = std::log(curved_share() / 2);
    if (!basis.units.empty()) all.push_back(std::move(basis));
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
  for (int child = 0; child < d(); ++child) {
    caches_[child].keep_if([&](const Family& family) {
      return std::none_of(fresh[child].begin(), fresh[child].end(),
                          [&](const Parents* some) { return includes(family.parents, *some); });
    });
  }
}

FamilyPtr Scorer::find(int child, uint64_t key) const {
  thread_local counters::Tally found(counters::families_found);
  const auto lock = caches_[child].lock();
  const FamilyPtr& family = caches_[child].find(key);
  found.add(family != nullptr);
  return family;
}

FamilyPtr Scorer::evaluate(int child, Parents parents, uint64_t key) const {
  leave_if_stopped();
  thread_local counters::Tally evaluated(counters::families_scored);
  evaluated.add();
  auto family = std::make_shared<ScoredFamily>();
  family->child = child;
  family->key = key;
  family->parents = std::move(parents);
  if (is_straight(child, family->parents)) {
    static const int continuous = likelihood_named("continuous");
    family->likelihood = continuous;
    family->units.cols = int(family->parents.size()) + 1;
    family->score =
        straight_evidence(*data_->groups(child)[0]->all, counts(child), child, family->parents);
  } else {
    score_by_likelihoods(*family);
  }
  const double edges = prior_->of(child, family->parents);
  family->score += edges, family->charge += edges;

  const auto lock = caches_[child].lock();
  charge(child, sizeof(ScoredFamily) + 128 + sizeof(double) * family->units.values.size() +
                    (family->fitted ? family->fitted->bytes() : 0));
  return caches_[child].add(std::move(family));
}

void Scorer::score_by_likelihoods(ScoredFamily& family) const {
  const std::vector<Basis> options = bases(family.child, family.parents);
  const bool tested = is_tested(*this, family.child);
  const auto all = fits(family.child, family.parents, options, tested);
  Vector evidences;
  for (const auto& [_, fit] : all)
    evidences.push_back(std::isfinite(fit.evidence) ? fit.evidence : kUnsupported);
  const auto& [likelihood, best] =
      all[std::max_element(evidences.begin(), evidences.end()) - evidences.begin()];
  family.score = log_sum(evidences) - std::log(double(all.size()));
  family.likelihood = likelihood;
  family.units = with_contrasts(*data_, family.parents, options[best.basis].units);
  family.charge = best.charge;
  if (tested && all.size() == 1) family.removals = best.removals;
  if (tested) family.fitted = best.mechanism->light();
}

double Scorer::curved_share() const { return std::min(kCurvedShare, kMostCurved / d()); }

double Scorer::network_prior(const Network& network) const {
  const double samples = std::max(samples_[network.child], 3.0);
  return std::log(curved_share()) -
         kNetworkCost * double(network.units.values.size()) * std::log(samples) / 2;
}

// With the lock of the child's cache.
void Scorer::charge(int child, size_t bytes) const {
  caches_[child].charge(bytes, kCacheBytes / d());
}

}  // namespace mfcd::sampler
