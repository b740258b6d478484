// The state of boosters in a round. Every float is computed with the operations of
// trees/boosting/grower.py, in their order, so that the bits are the same.
//
// Tree t belongs to booster t / round_trees, and gives the outputs from t * leaf_values on,
// counted over all boosters.
#pragma once
#include "growth.cuh"

// As in rounds.py.
constexpr int SQUARED = 0, LOGISTIC = 1, SOFTMAX = 2, TWEEDIE = 3, QUANTILE = 4, HUBER = 5;
constexpr int HUBER_AT_QUANTILE = 6;
constexpr int GRADIENT_BITS = 52, SKETCH_WIDTH = 3;
constexpr double LEVEL_SHARE = 0.5;
// Columns of `totals`: sums of magnitudes, whose last bits are left to chance. They choose scales.
constexpr int SLOPES = 0, CURVES = 1, SQUARES = 2, WEIGHT = 3, TOTALS = 4;
// A node's record has its row of the table up to the count, then its loss reduction, its set if
// there are sets, and its values.
constexpr int REDUCTION = 5, RECORD_SET = 6;

struct Round : Growth {
  double* raw;  // this and the next twelve as in ActiveBoosters
  const double* target;
  const double* weights;  // this or the next is null
  const u8* weight_bytes;
  const i64* validation;
  const i64* booster_limits;
  const i64* hessian_bits;
  const double* learning_rate;
  const double* l2;
  const double* subsample;
  const double* least_hessian;
  const double* cut_cost;
  const double* min_gain;
  const i64* round_keys;  // this and the next two as in RoundDraws
  const i64* sketch_sums;
  const i64* signs;
  const double* parameters;  // (K + 1,) those of the loss, and its longest step
  i64* slopes;               // (A, K, N) the bits of floats, and then whole numbers
  i64* curves;
  i64* bounds;     // (A,) a row is in the sample if its draw is below this
  double* totals;  // (T, TOTALS)
  i64* squares;    // (T,) the sum of the squared gradients, in fixed point
  i64* searches;   // (T * capacity, leaf_values, 2) as in tallies.cuh
  i64* tallies;
  i32* arrivals;
  double* staged;   // as in GrownRounds
  i64* recorded;    // (1,) how many records there are
  i64* tree_spans;  // (A, R, round_trees, 2) the first record of each tree, and its size
  i64* records;
  i64 loss;
  i64 boosters;
  i64 round_trees;
  i64 leaf_values;
  i64 target_rows;
  i64 validation_rows;
  i64 record_words;
  i64 tally_cells;
  i64 finds_delta;  // whether Huber's loss takes it from the residuals
  i64 rounds;       // in this call
  i64 round;
  i64 stop_round;  // for a block that goes on alone
  i64 pass;
};

INLINE i64 first_booster(const Round& r) { return r.first_tree / r.round_trees; }
INLINE i64 team_boosters(const Round& r) { return r.trees / r.round_trees; }
INLINE i64 all_outputs(const Round& r) { return r.round_trees * r.leaf_values; }
INLINE double parameter(const Round& r, i64 output) {
  return r.parameters[output % all_outputs(r)];
}

INLINE const double* targets_of(const Round& r, i64 output) {
  const i64 booster = output / all_outputs(r), k = output % all_outputs(r);
  return r.target + (booster * r.target_rows + k % r.target_rows) * r.rows;
}

// The rows that a booster learns from in this round.
struct Sample {
  i64 first, key, bound;
};

INLINE Sample sample_of(const Round& r, i64 booster, i64 bound) {
  return {booster * r.rows, draw(r.round_keys[r.round * r.round_trees], ROW_SAMPLE), bound};
}

INLINE Sample sample_of(const Round& r, i64 booster) {
  return sample_of(r, booster, r.bounds[booster]);
}

INLINE double weight_of(const Round& r, const Sample& sample, i64 row) {
  if (draw(sample.key, row) >= sample.bound) return 0;
  return r.weights ? r.weights[sample.first + row] : r.weight_bytes[sample.first + row];
}

// As fixed_point_scale.
INLINE double scale_for(double total, i64 bits) {
  const double bound = total * 1.4142135623730951;
  const i64 exponent = __double_as_longlong(bound > 1e-200 ? bound : 1e-200) >> 52;
  return (double)((i64)1 << bits) / __longlong_as_double((exponent + 1) << 52);
}

// What a tree's derivatives are multiplied by.
struct Scales {
  double slope, curve;
};

INLINE Scales scales_of(const Round& r, i64 tree) {
  const double* totals = r.totals + tree * TOTALS;
  return {scale_for(totals[SLOPES], GRADIENT_BITS),
          scale_for(totals[CURVES], r.hessian_bits[tree / r.round_trees])};
}
