// A table of probabilities, a row for each combination of the parents' levels, with the BDeu prior.
// Disturbed samples have a table of their own, as do those of a level with a loose mechanism.
#include <map>

#include "score/binned.h"

namespace mfcd::sampler {
namespace {

constexpr double kImaginarySamples = 4;  // spread evenly over the table

// For each level, the table that it uses: 1 for the real system's, and more below a loose one.
std::vector<int> tables_of(const Problem& problem) {
  std::vector<int> tables(problem.cascade.levels(), 1);
  for (int level = int(tables.size()) - 2; level >= 0; --level)
    tables[level] = tables[level + 1] + (problem.cascade.loose[level][problem.child] != 0);
  return tables;
}

class Counter {
 public:
  explicit Counter(const Problem& problem)
      : data_(problem.data),
        rows_(rows_of(data_.groups(problem.child))),
        bins_(data_.variable(problem.child).bins()),
        imaginary_(kImaginarySamples / bins_) {
    const std::vector<int> tables = tables_of(problem);
    for (const auto& group : data_.groups(problem.child))
      cells_.of.insert(cells_.of.end(), group->rows.size(), group->soft ? 0 : tables[group->level]);
    cells_.count = tables[0] + 1;
    table_ = cells_.of;
    for (const int row : rows_) outcomes_.push_back(data_.codes(problem.child)[row]);
    for (const int parent : problem.parents) {
      const uint8_t* codes = data_.codes(parent).data();
      cells_.split(data_.variable(parent).bins(), [&](size_t s) { return codes[rows_[s]]; });
      imaginary_ /= data_.variable(parent).bins();
    }
  }

  double imaginary() const { return imaginary_; }

  // The evidence, with a further parent unless that is −1.
  double evidence(int further) const {
    const int levels = further < 0 ? 1 : data_.variable(further).bins();
    const uint8_t* codes = further < 0 ? nullptr : data_.codes(further).data();
    std::vector<int> counts(size_t(cells_.count) * levels * bins_);
    for (size_t s = 0; s < rows_.size(); ++s)
      ++counts[(size_t(cells_.of[s]) * levels + (codes ? codes[rows_[s]] : 0)) * bins_ +
               outcomes_[s]];
    const double each = imaginary_ / levels, cell = log_gamma(each), line = log_gamma(each * bins_);
    double sum = 0;
    for (size_t start = 0; start < counts.size(); start += bins_) {
      int total = 0;
      for (int b = 0; b < bins_; ++b) {
        if (counts[start + b] > 0) sum += log_gamma(each + counts[start + b]) - cell;
        total += counts[start + b];
      }
      if (total > 0) sum += line - log_gamma(each * bins_ + total);
    }
    return sum;
  }

  // The counts of the outcomes, by table and parents' levels.
  std::map<std::vector<int>, Vector> lines(const Parents& parents) const {
    std::map<std::vector<int>, Vector> lines;
    std::vector<Vector*> line_of(cells_.count);
    for (size_t s = 0; s < rows_.size(); ++s) {
      Vector*& line = line_of[cells_.of[s]];
      if (line == nullptr) {
        std::vector<int> key{table_[s]};
        for (const int parent : parents) key.push_back(data_.codes(parent)[rows_[s]]);
        line = &(lines[key] = Vector(bins_));
      }
      ++(*line)[outcomes_[s]];
    }
    return lines;
  }

 private:
  const Data& data_;
  const std::vector<int> rows_;
  const int bins_;
  double imaginary_;  // per entry of a table
  Cells cells_;
  std::vector<int> table_;
  std::vector<uint8_t> outcomes_;
};

class Tabular : public BinnedMechanism {
 public:
  Tabular(const Problem& problem, const Counter& counter)
      : BinnedMechanism(problem.data.variable(problem.child)),
        tables_(tables_of(problem)),
        lines_(counter.lines(problem.parents)) {
    for (const int parent : problem.parents) parents_.push_back(problem.data.variable(parent));
    for (auto& [_, line] : lines_) {
      for (double& entry : line) entry += counter.imaginary();
    }
  }

  // A Dirichlet draw for each line that has been seen.
  std::shared_ptr<Mechanism> drawn(Random& random) const override {
    auto draw = std::make_shared<Tabular>(*this);
    for (auto& [_, line] : draw->lines_) {
      for (double& entry : line) entry = random.gamma(entry) + 1e-300;
    }
    return draw;
  }

 private:
  Matrix chances(const Cases& cases) const override {
    Matrix p(child_.bins(), cases.z.cols);
    const Vector unseen(p.rows, 1.0);
    std::vector<int> key(parents_.size() + 1);
    for (int s = 0; s < cases.n; ++s) {
      key[0] = cases.soft[s] ? 0 : tables_[cases.level[s]];
      for (int f = 1; f < cases.z.rows; ++f) key[f] = parents_[f - 1].nearest(cases.z[f][s]);
      const auto found = lines_.find(key);
      const Vector& line = found == lines_.end() ? unseen : found->second;
      const double total = std::accumulate(line.begin(), line.end(), 0.0);
      for (int b = 0; b < p.rows; ++b) p[b][s] = line[b] / total;
    }
    return p;
  }

  std::vector<int> tables_;
  std::map<std::vector<int>, Vector> lines_;  // in proportion to the outcomes' probabilities
  std::vector<Variable> parents_;
};

Fitted fit(const Problem& problem) {
  const Counter counter(problem);
  return {counter.evidence(-1), 0, 0, std::make_shared<Tabular>(problem, counter)};
}

Vector extensions(const Problem& problem) {
  const Counter counter(problem);
  Vector out(problem.data.d(), -INFINITY);
  for (int v = 0; v < problem.data.d(); ++v) {
    if (problem.data.variable(v).tabular()) out[v] = counter.evidence(v);
  }
  return out;
}

bool applies(const Problem& problem) {
  return problem.data.variable(problem.child).tabular() &&
         all_tabular(problem.data, problem.parents);
}

const bool added = add_likelihood({"tabular", applies, fit, extensions});

}  // namespace
}  // namespace mfcd::sampler
