#include "hidden/walk.h"

#include <iterator>
#include <utility>

#include "graph/graphs.h"

namespace mfcd::sampler {
namespace {

constexpr int kSlots = 32, kMostParents = 40;
constexpr double kAnyHidden = 0.05;  // the prior that there are hidden causes
constexpr double kOneMore = 0.75;    // and that there is another, given so many
constexpr double kPairShare = 0.5;   // of hidden causes, those with just two children
constexpr double kSlack = 2;         // nats by which an estimated gain may fall short
constexpr double kTie = 0.05;        // nats; parameters are only fitted about that well
constexpr double kRemote = 8;        // nats behind, where a graph is not worth remembering
constexpr int kSmall = 3;            // children; such a cause's loadings only make sense together

Parents joined(const Parents& a, const Parents& b) {
  Parents all;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(all));
  return all;
}

// Of a hidden cause's set of children. Beyond two, a number s of them has a prior of about 1 / s.
double log_cause_prior(int size, double all) {
  if (size < 2 || size > all) return 0;
  const double sets = log_gamma(all + 1) - log_gamma(size + 1) - log_gamma(all - size + 1);
  return std::log(size == 2 ? kPairShare : (1 - kPairShare) / size / std::log((all + 0.5) / 2.5)) -
         sets;
}

// The second term matters where the slopes are many for the samples.
double slopes_cost(double slopes, double samples) {
  const double n = std::max(samples, 3.0);
  return slopes * (std::log(n) + (slopes + 1) / std::max(n - slopes - 2, 0.1)) / 2;
}

}  // namespace

Walk::Walk(const Conditions& data, const EdgePrior& prior, const Graph& start, uint64_t seed,
           const std::atomic<bool>& stop)
    : prior_(&prior),
      stop_(&stop),
      d_(data.d()),
      lines_(data, kSlots),
      exposed_(d_),
      cost_(d_, kMostParents + kSlots),
      focused_(d_, true),
      random_{seed} {
  for (int v = 0; v < d_; ++v) {
    for (int u = 0; u < d_ && !exposed_[v]; ++u) exposed_[v] = !prior.forbidden(v, u);
    for (int k = 0; k < cost_.cols; ++k) cost_[v][k] = slopes_cost(k, lines_.samples(v));
    lines_.refit(v, start[v]);
    lines_.commit();
  }
  const double exposed = std::count(exposed_.begin(), exposed_.end(), true);
  for (int size = 0; size <= d_ + 1; ++size) cause_prior_.push_back(log_cause_prior(size, exposed));
  for (double before = -INFINITY; score() > before + kTie && !stop;) {
    before = score();
    relax(shuffled_focus(), 2);
    lines_.commit();
  }
}

Graph Walk::graph() const {
  Graph graph;
  for (int v = 0; v < d_; ++v) graph.push_back(lines_[v].parents);
  return graph;
}

bool Walk::has(int v, int parent) const {
  return std::binary_search(lines_[v].parents.begin(), lines_[v].parents.end(), parent);
}

bool Walk::open(int v, int parent) const {
  return parent < d_ ? std::isfinite(prior_->log_odds(v, parent)) : exposed_[v];
}

void Walk::focus_on(const std::vector<int>& variables) {
  focused_.assign(d_, false);
  for (const int v : variables) focused_[v] = true;
}

std::vector<int> Walk::shuffled_focus() {
  std::vector<int> order = random_.permutation(d_);
  order.erase(std::remove_if(order.begin(), order.end(), [&](int v) { return !focused_[v]; }),
              order.end());
  return order;
}

int Walk::free_slot() const {
  for (int cause = d_; cause < d_ + kSlots; ++cause) {
    if (size(cause) == 0) return cause;
  }
  return -1;
}

int Walk::open_edges() const {
  int count = 0;
  for (int u = 0; u < d_; ++u) {
    for (const int v : lines_.children()[u]) count += prior_->open(v, u);
  }
  return count;
}

double Walk::density(int edges) const {
  for (int known = int(density_.size()); known <= edges; ++known)
    density_.push_back(density_.back() + prior_->density(known - 1, known));
  return density_[std::max(edges, 0)];
}

double Walk::log_prior() const {
  double total = density(open_edges());
  for (int v = 0; v < d_; ++v) {
    int slopes = 0;
    for (const int u : lines_[v].parents) {
      if (u < d_ && !prior_->required(v, u)) total += prior_->log_odds(v, u);
      // A pair's two loadings show only as their product.
      slopes += u < d_ || size(u) > 2 || (size(u) == 2 && lines_.children()[u][0] == v);
    }
    total -= cost(v, slopes);
  }
  for (int cause = d_, count = 0; cause < d_ + kSlots; ++cause) {
    if (size(cause) < 2) continue;
    const double odds = ++count == 1 ? kAnyHidden / (1 - kAnyHidden) * (1 - kOneMore) : kOneMore;
    total += cause_prior_[size(cause)] + std::log(odds * count);  // causes have no names
  }
  return total;
}

// About the change in score from adding or removing each parent; −∞ where that may not be.
Vector Walk::gains(int v, bool additions) {
  Vector gain = lines_.gains(v, additions);
  const int k = int(lines_[v].parents.size()), edges = open_edges();
  const bool room = k < std::min<double>(kMostParents, (lines_.samples(v) - 3) / 2);
  const double more = cost(v, k + 1) - cost(v, k), less = cost(v, k) - cost(v, k - 1);
  const double denser = density(edges + 1) - density(edges);
  const double sparser = density(edges - 1) - density(edges);
  if (additions) descend(lines_.children(), v, below_);
  for (int u = 0; u < d_ + kSlots; ++u) {
    if (gain[u] == -INFINITY) continue;
    const bool there = has(v, u);
    if (!open(v, u) || (!there && (!room || below_[u] || (u >= d_ && size(u) < 2)))) {
      gain[u] = -INFINITY;
    } else if (u < d_) {
      const double odds = prior_->log_odds(v, u), shared = prior_->open(v, u);
      gain[u] += there ? less - odds + shared * sparser : odds + shared * denser - more;
    } else if (!there) {
      gain[u] += cause_prior_[size(u) + 1] - cause_prior_[size(u)] - more;
    } else {
      gain[u] += (size(u) == 3 ? 2 : 1) * less + cause_prior_[size(u) - 1] - cause_prior_[size(u)];
    }
  }
  for (const int cause : pinned_) gain[cause] = -INFINITY;
  return gain;
}

// Also frees a hidden cause that this leaves with one child.
void Walk::set(int v, const Parents& parents) {
  const Parents before = lines_[v].parents;
  lines_.refit(v, parents);
  for (const int u : before) {
    if (u < d_ || size(u) != 1 || has(v, u)) continue;
    const int other = lines_.children()[u][0];
    lines_.refit(other, toggle(lines_[other].parents, u));
  }
}

void Walk::relax(const std::vector<int>& variables, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (const int v : variables) {
      const Parents parents = lines_[v].parents;
      if (round == 0 || (!parents.empty() && parents.back() >= d_)) lines_.refit(v, parents);
    }
  }
}

// Puts before them the other children of their small hidden causes.
void Walk::with_partners(std::vector<int>& variables) const {
  for (const int v : std::vector<int>(variables)) {
    for (const int u : lines_[v].parents) {
      if (u < d_ || size(u) > kSmall) continue;
      for (const int other : lines_.children()[u]) {
        if (!std::count(variables.begin(), variables.end(), other))
          variables.insert(variables.begin(), other);
      }
    }
  }
}

// Adds or removes a parent, if that gains more than `bar`.
bool Walk::toggles(int v, int parent, double bar) {
  const Lines::Mark mark = lines_.mark();
  const double needed = score() + bar;
  std::vector<int> moved{v};
  with_partners(moved);
  set(v, toggle(lines_[v].parents, parent));
  with_partners(moved);
  if (moved.size() > 1) relax(moved, 1);
  if (score() > needed) return true;
  lines_.roll_back(mark);
  return false;
}

// It leaves the parents `held` as they are. Returns whether anything changed.
bool Walk::climb(int v, const std::vector<int>& held, bool additions) {
  for (bool changed = false; exposed_[v]; changed = true) {
    Vector gain = gains(v, additions);
    for (const int u : held) gain[u] = -INFINITY;
    bool stepped = false;
    for (int tries = 0; tries < 2 && !stepped; ++tries) {
      const int best = int(std::max_element(gain.begin(), gain.end()) - gain.begin());
      if (gain[best] < -kSlack / 2) break;
      stepped = toggles(v, best, kTie);
      gain[best] = -INFINITY;
    }
    if (!stepped) return changed;
  }
  return false;
}

void Walk::climb_all() {
  for (double before = -INFINITY; score() > before + 10 * kTie && !*stop_;) {
    before = score();
    for (const int v : shuffled_focus()) {
      relax({v}, 1);
      climb(v);
      lines_.commit();
    }
    relax(shuffled_focus(), 2);
  }
  lines_.commit();
}

// The parents `own`, and those of the `others` that v may have too.
Parents Walk::pooled(int v, Parents own, const Parents& others) {
  descend(lines_.children(), v, below_);
  Parents more;
  for (const int u : others) {
    if (open(v, u) && !below_[u] && (u < d_ || size(u) > 2)) more.push_back(u);
  }
  more = joined(own, more);
  return more.size() < std::min<double>(kMostParents, lines_.samples(v) / 2) ? more : own;
}

// Makes an edge, and turns round whatever edges into its cause would close a cycle. Each new effect
// also gets the cause's parents. Returns whether that is allowed.
bool Walk::point(int cause, int effect, std::vector<int>& moved) {
  descend(lines_.children(), effect, below_);
  Parents kept, turned;
  for (const int u : lines_[cause].parents) (below_[u] ? turned : kept).push_back(u);
  turned = joined(turned, {effect});
  for (const int u : turned) {
    if (!open(u, cause) || (has(cause, u) && !open(cause, u))) return false;
  }
  set(cause, kept);
  descend(lines_.children(), effect, below_);
  Parents upstream;
  for (const int u : turned) {
    for (const int w : lines_[u].parents) {
      if (!below_[w]) upstream = joined(upstream, {w});
    }
  }
  for (const int u : turned) set(u, pooled(u, joined(lines_[u].parents, {cause}), kept));
  set(cause, pooled(cause, kept, upstream));
  moved = joined(turned, {cause});
  return true;
}

// Keeps the changes since the mark, if they reach the score. They may include a new cause, `born`.
void Walk::judge(Lines::Mark mark, double needed, int born) {
  const double reached = score();
  if (born >= 0 && size(born) >= 2 && reached <= needed && reached > needed - kRemote) {
    Parents children = lines_.children()[born];
    std::sort(children.begin(), children.end());
    Scored& known = runners_up_.try_emplace(children, Graph(), -INFINITY).first->second;
    if (reached > known.second) known = {graph(), reached};
  }
  if (!(reached > needed)) lines_.roll_back(mark);
  lines_.commit();
}

// The two are joined by the edge u → v, or else by a hidden cause of their own.
void Walk::kick(int u, int v, bool births, double bar) {
  const Lines::Mark mark = lines_.mark();
  const double needed = score() + bar;
  std::vector<int> moved{u, v}, held{u, v};
  bool allowed = true;
  const int born = births ? free_slot() : -1;
  if (births) {
    if (born < 0 || !exposed_[u] || !exposed_[v]) return;
    const Parents rest = open(v, u) ? toggle(lines_[v].parents, u) : lines_[v].parents;
    set(v, rest);
    set(u, pooled(u, joined(lines_[u].parents, {born}), rest));
    set(v, pooled(v, joined(lines_[v].parents, {born}), lines_[u].parents));
    held.push_back(born);
  } else if (has(v, u)) {
    allowed = point(v, u, moved);
  } else {
    for (const int cause : Parents(lines_[v].parents)) {
      if (cause >= d_ && size(cause) <= kSmall && has(u, cause))
        set(v, toggle(lines_[v].parents, cause)), held.push_back(cause);
    }
    allowed = point(u, v, moved);
  }
  if (!allowed) return judge(mark, INFINITY);
  with_partners(moved);
  relax(moved, 2);
  for (const int each : moved)
    climb(each, each == u || each == v ? held : std::vector<int>(), false);
  relax(moved, 1);
  // What a kick costs in a sparse graph can be made up only by a few further steps.
  if (score() > needed - 6 * cost(v, 1)) {
    for (const int each : moved) climb(each);
    relax(moved, 2);
  }
  judge(mark, needed, born);
}

// Gives two variables a hidden cause, beside their edge.
void Walk::confound(int u, int v, double bar) {
  const int cause = free_slot();
  if (cause < 0 || !exposed_[u] || !exposed_[v]) return;
  const Lines::Mark mark = lines_.mark();
  const double needed = score() + bar;
  for (const int each : {u, v}) set(each, joined(lines_[each].parents, {cause}));
  std::vector<int> moved{u, v};
  with_partners(moved);
  relax(moved, 2);
  if (score() > needed - 2 * cost(v, 1)) {
    for (const int each : moved) climb(each);
    relax(moved, 3);
  }
  judge(mark, needed, cause);
}

// Turns two causes so that one of their common children needs only one.
void Walk::rotate(int a, int b, double bar) {
  Parents common;
  const Parents &of_a = lines_.children()[a], &of_b = lines_.children()[b];
  std::set_intersection(of_a.begin(), of_a.end(), of_b.begin(), of_b.end(),
                        std::back_inserter(common));
  if (common.size() < 2) return;
  const Lines::Mark mark = lines_.mark();
  const double needed = score() + bar;
  const Parents moved = joined(of_a, of_b);
  const Line& line = lines_[common[random_.below(common.size())]];
  const auto slope = [&](int cause) {
    return line
        .slopes[std::find(line.parents.begin(), line.parents.end(), cause) - line.parents.begin()];
  };
  lines_.rotate(a, b, std::atan2(slope(b), slope(a)));
  for (int round = 0; round < 2; ++round) {
    for (const int v : moved) climb(v);
    relax(moved, 2);
  }
  judge(mark, needed);
}

// Does without a hidden cause.
void Walk::drop(int cause, double bar) {
  const Lines::Mark mark = lines_.mark();
  const double needed = score() + bar;
  const Parents moved = lines_.children()[cause];
  for (const int v : moved) {
    if (has(v, cause)) set(v, toggle(lines_[v].parents, cause));
  }
  for (int round = 0; round < 2; ++round) {
    for (const int v : moved) climb(v);
    relax(moved, 2);
  }
  judge(mark, needed);
}

void Walk::kick_all(double temperature, bool births, bool turns) {
  const auto bar = [&] { return temperature ? temperature * std::log(random_.uniform()) : -kTie; };
  for (const int v : shuffled_focus()) {
    for (const int u : Parents(lines_[v].parents)) {
      if (*stop_) return;
      if (!has(v, u) || (u < d_ && !focused_[u])) continue;
      if (u < d_) {
        // Equivalent graphs tie, and half of the turns between them are left out.
        if (turns && (!temperature || random_.below(2))) kick(u, v, false, bar());
        if (births && has(v, u)) kick(u, v, true, bar());
        if (births && has(v, u)) confound(u, v, bar());
      } else if (size(u) <= kSmall) {
        const int other = lines_.children()[u][random_.below(size(u) - 1)];
        kick(other == v ? lines_.children()[u].back() : other, v, false, bar());
      }
    }
  }
  for (int a = d_; a < d_ + kSlots && pinned_.empty() && !*stop_; ++a) {
    for (int b = d_; b < d_ + kSlots && size(a) > 2; ++b) {
      if (b != a && size(b) > 2) rotate(a, b, bar());
    }
    if (size(a) > 0 && size(a) <= 2 * kSmall) drop(a, bar());
  }
}

void Walk::settle(bool births) {
  climb_all();
  for (double before = -INFINITY; score() > before + 1 && !*stop_;) {
    before = score();
    // Without hidden causes, the search over orders has done better than turns would.
    kick_all(0, births,
             std::any_of(lines_.children().begin() + d_, lines_.children().end(),
                         [](const Parents& children) { return !children.empty(); }));
    climb_all();
  }
}

bool Walk::add_factors(int count, double dropped, int passes) {
  if (std::count(exposed_.begin(), exposed_.end(), true) < 3) return false;
  Graph measured = graph();
  for (Parents& parents : measured)
    parents.erase(std::lower_bound(parents.begin(), parents.end(), d_), parents.end());
  const std::vector<int> order = topological_order(measured, random_.permutation(d_));
  for (int v = 0; v < d_; ++v) {
    Parents kept;
    for (const int u : lines_[v].parents) {
      const bool free = u < d_ && open(v, u) && focused_[u] && focused_[v];
      if (!free || random_.uniform() >= dropped) kept.push_back(u);
    }
    if (focused_[v]) lines_.refit(v, kept);
  }
  for (int cause = d_; cause < d_ + kSlots; ++cause) {
    if (size(cause) <= kSmall && (size(cause) > 0 || count-- <= 0)) continue;
    pinned_.push_back(cause);
    for (const int v : shuffled_focus()) {
      if (exposed_[v]) lines_.refit(v, joined(lines_[v].parents, {cause}));
      lines_.commit();
    }
  }
  for (int round = 0; round < 3 && !*stop_; ++round) {  // edges come back in the old order
    relax(shuffled_focus(), 3);
    std::vector<int> later;
    for (int place = d_ - 1; place >= 0; --place) {
      later.push_back(order[place]);
      if (focused_[order[place]]) climb(order[place], later);
      lines_.commit();
    }
  }
  for (double before = -INFINITY; passes-- > 0 && score() > before + 1;) {
    before = score();
    kick_all(0, false);
    climb_all();
  }
  const std::vector<int> factors = std::exchange(pinned_, {});
  climb_all();
  return std::any_of(factors.begin(), factors.end(), [&](int cause) { return size(cause) > 2; });
}

void Walk::reverse(int v) {
  const Parents parents = lines_[v].parents;
  const auto measured = [&](const Parents& all) {
    return double(std::lower_bound(all.begin(), all.end(), d_) - all.begin());
  };
  if (measured(parents) == 0) return;
  const int u = parents[random_.below(size_t(measured(parents)))];
  if (!open(v, u) || !open(u, v)) return;
  descend(lines_.children(), u, below_);
  if (std::any_of(parents.begin(), parents.end(), [&](int w) { return w != u && below_[w]; }))
    return;
  const Lines::Mark mark = lines_.mark();
  const double ratio = (measured(lines_[u].parents) + 1) / measured(parents);
  const double needed = score() + std::log(random_.uniform() * ratio);
  set(v, toggle(parents, u));
  set(u, toggle(lines_[u].parents, v));
  std::vector<int> moved{v, u};
  with_partners(moved);
  if (score() > needed - 10 * cost(v, 1)) relax(moved, 2);
  judge(mark, needed);
}

void Walk::sweep() {
  for (int v = 0; v < d_ && !*stop_; ++v) {
    if (!exposed_[v]) continue;
    relax({v}, 1);
    Vector gain = gains(v);
    for (int u = 0; u < d_ + kSlots; ++u) {
      if (gain[u] < -20 || (u >= d_ && size(u) == 2 && has(v, u))) continue;
      const double share = random_.uniform(), bar = std::log(share / (1 - share));
      if (gain[u] + kSlack > bar && toggles(v, u, bar)) gain = gains(v);
    }
    lines_.commit();
    reverse(random_.below(d_));
  }
}

void Walk::draw_parameters() {
  for (int round = 0; round < 12; ++round) {
    for (int v = 0; v < d_; ++v) {
      const Parents parents = lines_[v].parents;
      if (round == 0 || (!parents.empty() && parents.back() >= d_))
        lines_.refit(v, parents, &random_);
    }
    lines_.commit();
  }
}

}  // namespace mfcd::sampler
