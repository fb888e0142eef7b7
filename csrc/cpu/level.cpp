#include "cpu/level.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <string>
#include <tuple>
#include <unordered_map>

#include "common/parallel.h"

namespace mfcd::cpu {
namespace {

// Storing a sum costs about what three particles save by it.
constexpr int32_t kFewestUsersOfASum = 3;
// A particle's own term is kept only if that is cheaper than recomputing it, and while all that are
// kept fit in a few megabytes.
constexpr int32_t kCheapestKeptTerm = 8;
constexpr int32_t kMostSlots = 1 << 14;
// Batches take less time per term than single candidates do, by about this factor.
constexpr double kGainOfBatches = 2;

int64_t width(const Family& family) { return 1 + family.parent_count + family.unit_count; }

// Equal for equal families, wherever they are stored.
std::string contents(const Layout& layout, const Family& family) {
  std::string bytes;
  const auto append = [&](const auto* first, int64_t count) {
    bytes.append(reinterpret_cast<const char*>(first), count * sizeof *first);
  };
  append(reinterpret_cast<const char*>(&family), offsetof(Family, parents));
  append(layout.parents + family.parents, family.parent_count);
  append(layout.numbers + family.units, int64_t{family.unit_count} * (1 + family.parent_count));
  append(layout.numbers + family.coefficients, width(family));
  if (family.spread >= 0) append(layout.numbers + family.spread, width(family) * width(family));
  return bytes;
}

// For each entry of `index` (P, d), the first particle whose family for that variable is equal.
std::vector<int32_t> first_users(const Layout& layout, const int32_t* index, bool share) {
  const int64_t d = layout.variables;
  std::vector<int32_t> first(layout.particles * d);
  for (int64_t variable = 0; variable < d; ++variable) {
    std::unordered_map<int32_t, int32_t> by_number;
    std::unordered_map<std::string, int32_t> by_contents;
    for (int32_t particle = 0; particle < layout.particles; ++particle) {
      const int32_t family = index[particle * d + variable];
      const auto [known, fresh] = by_number.try_emplace(family, particle);
      if (fresh) {
        known->second = by_contents.try_emplace(contents(layout, layout.families[family]), particle)
                            .first->second;
      }
      first[particle * d + variable] = share ? known->second : particle;
    }
  }
  return first;
}

}  // namespace

Level::Level(const Layout& layout, int level, bool share, int threads) {
  program_.particles = layout.particles;
  program_.variables = layout.variables;
  const float* reading_std = layout.reading_std + int64_t{level} * layout.variables;
  reading_std_.assign(reading_std, reading_std + layout.variables);
  if (*std::max_element(reading_std_.begin(), reading_std_.end()) > 0) {
    program_.reading_std = reading_std_.data();
  }
  {
    const pybind11::gil_scoped_release release;
    add_terms(layout, level, share);
    if (!program_.reading_std) {
      add_sums();
      add_constants();
      add_batching();
    }
    add_slots();
  }
  if (program_.reading_std) add_patterns(layout, level, threads);
}

void Level::add_terms(const Layout& layout, int level, bool share) {
  const int64_t d = layout.variables, size = layout.particles * d;
  const int32_t* index = layout.index + level * size;
  const std::vector<int32_t> first = first_users(layout, index, share);
  const auto origin = [&](int64_t entry) { return first[entry] * d + entry % d; };
  std::vector<int32_t> users(size);
  for (int64_t entry = 0; entry < size; ++entry) ++users[origin(entry)];

  // Shared terms, then each particle's own; like shapes together, so that branches are predicted.
  using Key = std::tuple<int32_t, int32_t, int32_t, int64_t>;
  std::vector<Key> keys;
  size_t parent_total = 0, number_total = 0;
  for (int64_t entry = 0; entry < size; ++entry) {
    if (!users[entry]) continue;
    const Family& family = layout.families[index[entry]];
    keys.emplace_back(users[entry] > 1 ? -1 : entry / d, family.parent_count, family.unit_count,
                      entry);
    const int64_t n = width(family);
    parent_total += family.parent_count;
    number_total += n + family.unit_count * (n - family.unit_count);
    if (family.spread >= 0) number_total += n * (n + 3) / 2;
  }
  std::sort(keys.begin(), keys.end());
  parents_.reserve(parent_total);  // terms point into these two, so they must never move
  numbers_.reserve(number_total);

  index_.resize(size);
  own_start_.assign(layout.particles + 1, 0);
  for (const auto& [owner, parent_count, unit_count, entry] : keys) {
    index_[entry] = terms_.size();
    add_term(layout, layout.families[index[entry]], entry % d);
    ++own_start_[owner + 1];
  }
  std::partial_sum(own_start_.begin(), own_start_.end(), own_start_.begin());
  for (int64_t entry = 0; entry < size; ++entry) index_[entry] = index_[origin(entry)];
  order_.resize(size);
  for (int64_t entry = 0; entry < size; ++entry) {
    order_[entry] = index_[entry - entry % d + layout.order[level * size + entry]];
  }
  program_.terms = terms_.data();
  program_.term_count = terms_.size();
  program_.shared_terms = own_start_[0];
  program_.index = index_.data();
  program_.order = order_.data();
  program_.own_start = own_start_.data();
}

void Level::add_term(const Layout& layout, const Family& family, int32_t variable) {
  const int64_t k = family.parent_count, n = width(family);
  const float* coefficients = layout.numbers + family.coefficients;
  const float* units = layout.numbers + family.units;
  const auto spread = [&](int64_t row, int64_t column) -> double {
    return family.spread < 0 || column > row ? 0 : layout.numbers[family.spread + row * n + column];
  };
  // The first row of the spread is a constant, and so are the units of a root.
  const double noise_std = std::hypot(family.noise_std, spread(0, 0));
  const bool relu = family.activation == kRelu;
  const int32_t unit_count = relu && k == 0 ? 0 : family.unit_count;
  double intercept = coefficients[0];
  for (int32_t unit = unit_count; unit < family.unit_count; ++unit) {
    intercept += double{coefficients[1 + unit]} * std::max(units[unit], 0.0f);
  }

  Term term{};
  term.reads = only(variable);
  term.parents = parents_.data() + parents_.size();
  term.numbers = numbers_.data() + numbers_.size();
  term.variable = variable;
  term.parent_count = k;
  term.unit_count = unit_count;
  term.noise_std = noise_std;
  term.inverse_std = 1 / noise_std;
  term.log_variance = 2 * std::log(noise_std);
  term.form = unit_count == 0 ? Form::kLinear : relu ? Form::kRelu : Form::kSmooth;
  term.multiply_adds = 1 + unit_count * (k + 1) + (term.form == Form::kRelu ? 0 : k);
  term.has_spread = family.spread >= 0 && n > 1;
  for (int64_t i = 0; i < k; ++i) {
    parents_.push_back(layout.parents[family.parents + i]);
    term.reads = term.reads | only(parents_.back());
  }
  terms_.push_back(term);
  program_.widest = std::max<int32_t>(program_.widest, n);

  numbers_.push_back(intercept / noise_std);
  for (int64_t i = 0; i < k && term.form != Form::kRelu; ++i) {
    numbers_.push_back(coefficients[1 + i] / noise_std);
  }
  for (int64_t unit = 0; unit < unit_count; ++unit) {
    numbers_.insert(numbers_.end(), units + unit * (1 + k), units + (unit + 1) * (1 + k));
    numbers_.push_back(coefficients[1 + k + unit] / noise_std);
  }
  for (int64_t row = n % 2; term.has_spread && row < n; row += 2) {
    for (int64_t column = 0; column <= row + 1; ++column) {
      numbers_.push_back(row == 0 ? 0 : spread(row, column) / noise_std);
      numbers_.push_back(spread(row + 1, column) / noise_std);
    }
  }
}

// Particles that share one family mostly share others too. Variables are merged in pairs, as in a
// tournament, and a pair of slots that enough particles hold becomes a sum.
void Level::add_sums() {
  const int64_t count = program_.particles, d = program_.variables;
  const int32_t shared = program_.shared_terms;
  std::vector<int32_t> users(shared);
  for (const int32_t term : index_) {
    if (term < shared) ++users[term];
  }
  std::vector<std::pair<int64_t, std::vector<int32_t>>> columns;  // each particle's slot, or -1
  for (int64_t variable = 0; variable < d; ++variable) {
    std::vector<int32_t> column(count);
    int64_t agreement = 0;
    for (int64_t particle = 0; particle < count; ++particle) {
      const int32_t term = index_[particle * d + variable];
      column[particle] = term < shared ? term : -1;
      if (term < shared) agreement += users[term];
    }
    if (agreement == count * count) {
      terms_[column[0]].slot = -1;  // a family that all particles share cancels
    } else if (agreement > 0) {
      columns.emplace_back(agreement, std::move(column));
    }
  }
  std::sort(columns.rbegin(), columns.rend());

  const auto reads = [&](int32_t slot) {
    return slot < shared ? terms_[slot].reads : sums_[slot - shared].reads;
  };
  std::vector<std::vector<int32_t>> operands(count);
  const auto merge = [&](std::vector<int32_t>& left, const std::vector<int32_t>& right) {
    struct Pair {
      int32_t users = 0, slot = -1;
    };
    std::unordered_map<int64_t, Pair> pairs;
    std::vector<Pair*> pair_of(count);
    for (int64_t p = 0; p < count; ++p) {
      pair_of[p] = &pairs[int64_t{left[p] + 1} << 32 | (right[p] + 1)];
      ++pair_of[p]->users;
    }
    for (int64_t p = 0; p < count; ++p) {
      const int32_t a = left[p], b = right[p];
      Pair& pair = *pair_of[p];
      if (a < 0 || b < 0) {
        left[p] = std::max(a, b);
      } else if (pair.users < kFewestUsersOfASum) {  // the commoner one may yet find a partner
        left[p] = users[a] >= users[b] ? a : b;
        operands[p].push_back(a + b - left[p]);
      } else {
        if (pair.slot < 0) {
          pair.slot = users.size();
          users.push_back(pair.users);
          sums_.push_back({reads(a) | reads(b), a, b});
        }
        left[p] = pair.slot;
      }
    }
  };
  for (size_t step = 1; step < columns.size(); step *= 2) {
    for (size_t i = 0; i + step < columns.size(); i += 2 * step) {
      merge(columns[i].second, columns[i + step].second);
    }
  }
  operand_start_.push_back(0);
  for (int64_t p = 0; p < count; ++p) {
    if (!columns.empty() && columns[0].second[p] >= 0) operands_.push_back(columns[0].second[p]);
    operands_.insert(operands_.end(), operands[p].begin(), operands[p].end());
    operand_start_.push_back(operands_.size());
  }
  program_.sums = sums_.data();
  program_.sum_count = sums_.size();
  program_.operands = operands_.data();
  program_.operand_start = operand_start_.data();
}

void Level::add_constants() {
  const int64_t count = program_.particles, d = program_.variables;
  log_variance_.resize(count * d);
  for (int64_t particle = 0; particle < count; ++particle) {
    double total = 0;
    for (int64_t variable = 0; variable < d; ++variable) {
      total += log_variance_[variable * count + particle] =
          terms_[index_[particle * d + variable]].log_variance -
          terms_[index_[variable]].log_variance;
    }
    constant_.push_back(total);
  }
  program_.log_variance = log_variance_.data();
  program_.constant = constant_.data();
}

void Level::add_batching() {
  const auto varied = [&](int32_t term) { return terms_[term].slot >= 0; };
  const int64_t count = std::count_if(index_.begin(), index_.begin() + program_.variables, varied);
  if (count == 0 || count * program_.particles > kGainOfBatches * program_.term_count) return;
  std::copy_if(index_.begin(), index_.end(), std::back_inserter(by_shape_), varied);
  for (auto first = by_shape_.begin(); first < by_shape_.end(); first += count) {
    std::sort(first, first + count);
  }
  program_.by_shape = by_shape_.data();
  program_.varied_variables = count;
}

void Level::add_slots() {
  program_.slots = program_.shared_terms + program_.sum_count;
  const bool room = program_.term_count + program_.sum_count <= kMostSlots;
  for (int32_t number = 0; number < program_.term_count; ++number) {
    Term& term = terms_[number];
    if (number >= program_.shared_terms) {
      const bool costly =
          term.multiply_adds >= kCheapestKeptTerm || (term.has_spread && !program_.reading_std);
      term.slot = room && costly ? program_.slots++ : -1;
    } else if (term.slot >= 0) {
      term.slot = number;
    }
  }
}

void Level::add_patterns(const Layout& layout, int level, int threads) {
  const int64_t d = program_.variables, count = program_.particles;
  sparsity_.resize(count);
  parallel_for(count, threads, [&](int64_t particle, int, const auto&) {
    const int32_t* families = layout.index + (level * count + particle) * d;
    sparsity_[particle] = eliminate(layout.families, layout.parents, families, d);
  });
  pattern_terms_.resize(count * d);
  for (int64_t particle = 0; particle < count; ++particle) {
    const Sparsity& sparsity = sparsity_[particle];
    int32_t *terms = &pattern_terms_[particle * d], edges = 0;
    for (int64_t row = 0; row < d; ++row) {
      terms[row] = program_.index[particle * d + sparsity.variable[row]];
      edges += terms_[terms[row]].parent_count;
    }
    patterns_.push_back(
        {terms, sparsity.start.data(), sparsity.columns.data(), program_.factor_size});
    program_.factor_size += 2 * d + sparsity.start[d];
    program_.largest_factor = std::max(program_.largest_factor, sparsity.start[d]);
    program_.most_edges = std::max(program_.most_edges, edges);
  }
  program_.patterns = patterns_.data();
}

}  // namespace mfcd::cpu
