// The arithmetic of straight regressions: a family's factor, and its extension by every variable.
#pragma once

namespace mfcd::sampler {

// That of (1, parents, child).
struct FamilyGram {
  int size;
  const double* const* rows;  // entry (i, j) is rows[i][columns[j]], and is read for j ≥ i
  const int* columns;
  double stabiliser;  // added to the diagonal, but for the constant
};

// The child's residual sum of squares.
double residual_squares(const FamilyGram& gram);

// The same, and with it the regression of every column of `gram.rows` on the parents.
struct Neighbours {
  int width;
  const double* diagonal;  // each column's sum of squares
  double* variance;        // out: its residual sum of squares
  double* covariance;      // out: the sum of its residuals times the child's
  double* losses;          // out, per parent: what leaving it out adds to the child's squares
};
double residual_squares(const FamilyGram& gram, const Neighbours& neighbours);

}  // namespace mfcd::sampler
