// The phases of a round before its trees grow: from raw scores to sampled, whole gradients.
#pragma once
#include "exponential.cuh"
#include "tallies.cuh"

constexpr i64 EVERY_ROW = (i64)1 << 32;

// Choose each booster's sample, which is every row if it would be empty, and clear its trees.
INLINE void begin_round(const Round& r, Partials& p) {
  if (leads(r)) {
    for (int counter = 0; counter < COUNTERS; counter++) r.counters[counter] = 0;
  }
  FOR_TEAM_BLOCKS(r, task, team_boosters(r)) {
    const i64 booster = first_booster(r) + task;
    const Sample sample = sample_of(r, booster, (i64)(r.subsample[booster] * (double)EVERY_ROW));
    bool has_rows = sample.bound >= EVERY_ROW;
    for (i64 first = 0; first < r.rows && !has_rows; first += blockDim.x) {
      const i64 row = first + threadIdx.x;
      has_rows = block_sum(p, (i64)(row < r.rows && weight_of(r, sample, row) > 0));
    }
    if (threadIdx.x == 0) r.bounds[booster] = has_rows ? sample.bound : EVERY_ROW;
  }
  FOR_TEAM_THREADS(r, task, r.trees) {
    const i64 tree = r.first_tree + task, booster = tree / r.round_trees;
    for (int i = 0; i <= MAX_LEAVES; i++) {
      r.limits[tree * (MAX_LEAVES + 1) + i] = r.booster_limits[booster * (MAX_LEAVES + 1) + i];
    }
    for (int i = 0; i < GRADIENT + r.outputs; i++) table_row(r, tree * r.capacity)[i] = 0;
    for (int i = 0; i < TOTALS; i++) r.totals[tree * TOTALS + i] = 0;
    r.squares[tree] = 0;
    r.keys[tree] = r.round_keys[r.round * r.round_trees + tree % r.round_trees];
  }
}

INLINE void weigh_sample(const Round& r, Partials& p) {
  FOR_TEAM_BLOCKS(r, task, r.trees * pieces(r.rows, SUM_TILE)) {
    const Tile tile = tile_at(r, task, r.first_tree, SUM_TILE);
    const Sample sample = sample_of(r, tile.owner / r.round_trees);
    double weight = 0;
    FOR_THREADS(i, tile.count) weight += weight_of(r, sample, tile.first + i);
    add_from_block(p, r.totals + tile.owner * TOTALS + WEIGHT, weight);
  }
}

INLINE i64* delta_search(const Round& r, i64 output) {
  return search_of(r, output / r.leaf_values * r.capacity, output % r.leaf_values);
}

// A pass towards a quantile of the sizes of each output's errors that are not zero.
INLINE void narrow_deltas(const Round& r, Tally& t) {
  FOR_TEAM_BLOCKS(r, task, r.trees * r.leaf_values * pieces(r.rows, SUM_TILE)) {
    const Tile tile = tile_at(r, task, r.first_tree * r.leaf_values, SUM_TILE);
    const i64 output = tile.owner, tree = output / r.leaf_values;
    const Sample sample = sample_of(r, tree / r.round_trees);
    const double scale = scale_for(r.totals[tree * TOTALS + WEIGHT], GRADIENT_BITS);
    const double *raw = r.raw + output * r.rows, *targets = targets_of(r, output);
    const double level = r.loss == HUBER ? 0.5 : parameter(r, output);
    const Group group = {output, 0, r.rows};
    find_digit(r, t, group, tile.first, delta_search(r, output), level, [&](i64 row) {
      const double size = fabs(raw[row] - targets[row]);
      return Weighted{size, size == 0 ? 0 : (i64)rint(weight_of(r, sample, row) * scale)};
    });
  }
}

// Put the probability of each class in the place of a row's slopes.
INLINE void find_chances(const Round& r, i64 booster, i64 row) {
  const i64 classes = all_outputs(r), first = booster * classes * r.rows + row;
  const i64 stop = first + classes * r.rows;
  double highest = -infinity(), total = 0;
  for (i64 at = first; at < stop; at += r.rows) highest = r.raw[at] > highest ? r.raw[at] : highest;
  for (i64 at = first; at < stop; at += r.rows) {
    const double odds = exponential(r.raw[at] - highest);
    r.slopes[at] = __double_as_longlong(odds);
    total += odds;
  }
  for (i64 at = first; at < stop; at += r.rows) {
    r.slopes[at] = __double_as_longlong(__longlong_as_double(r.slopes[at]) / total);
  }
}

struct Derivatives {
  double slope, curve;
};

// For softmax, `raw` is a class's probability and `p` its number.
INLINE Derivatives derivatives(i64 loss, double raw, double target, double p) {
  if (loss == LOGISTIC || loss == SOFTMAX) {
    const double chance = loss == SOFTMAX ? raw : 1 / (exponential(-raw) + 1);
    return {chance - (loss == SOFTMAX ? (double)(target == p) : target), (1 - chance) * chance};
  }
  if (loss == TWEEDIE) {
    const double up = exponential(raw * (2 - p)), down = exponential(raw * (1 - p)) * target;
    return {up - down, (2 - p) * up + (p - 1) * down};
  }
  const double error = raw - target;
  if (loss == QUANTILE) return {error == 0 ? 0 : (double)(error > 0) - p, 1};
  const double share = loss == SQUARED ? 1 : p / fabs(error), curve = share < 1 ? share : 1;
  return {error * curve, curve};
}

INLINE void differentiate(const Round& r, Partials& p) {
  FOR_TEAM_BLOCKS(r, task, team_boosters(r) * pieces(r.rows, MOVE_TILE)) {
    const Tile tile = tile_at(r, task, first_booster(r), MOVE_TILE);
    const Sample sample = sample_of(r, tile.owner);
    FOR_THREADS(i, r.loss == SOFTMAX ? tile.count : 0) {
      if (weight_of(r, sample, tile.first + i) > 0) find_chances(r, tile.owner, tile.first + i);
    }
    double slopes = 0, curves = 0;
    for (i64 k = 0; k < all_outputs(r); k++) {
      const i64 output = tile.owner * all_outputs(r) + k;
      const double* targets = targets_of(r, output);
      double own = r.loss == SOFTMAX ? k : parameter(r, output);
      if (r.finds_delta) {
        own = fmax((r.loss == HUBER ? 2 : 1) * found_value(delta_search(r, output)), 1e-200);
      }
      FOR_THREADS(i, tile.count) {
        const i64 row = tile.first + i, at = output * r.rows + row;
        const double weight = weight_of(r, sample, row);
        if (!(weight > 0)) continue;
        const double raw = r.loss == SOFTMAX ? __longlong_as_double(r.slopes[at]) : r.raw[at];
        const Derivatives d = derivatives(r.loss, raw, targets[row], own);
        r.slopes[at] = __double_as_longlong(d.slope);
        r.curves[at] = __double_as_longlong(d.curve);
        slopes += fabs(d.slope) * weight;
        curves += fabs(d.curve) * weight;
      }
      if ((k + 1) % r.leaf_values) continue;
      double* totals = r.totals + output / r.leaf_values * TOTALS;
      add_from_block(p, totals + SLOPES, slopes);
      add_from_block(p, totals + CURVES, curves);
      slopes = curves = 0;
    }
  }
}

INLINE i64 to_fixed_point(i64 bits, double scale, double weight) {
  return (i64)rint(rint(__longlong_as_double(bits) * scale) * weight);
}

// With one value in a leaf, `gradients` and `hessians` are the memory of `slopes` and `curves`.
INLINE void quantise(const Round& r, Partials& p) {
  FOR_TEAM_BLOCKS(r, task, r.trees * pieces(r.rows, MOVE_TILE)) {
    const Tile tile = tile_at(r, task, r.first_tree, MOVE_TILE);
    const Sample sample = sample_of(r, tile.owner / r.round_trees);
    const Scales scales = scales_of(r, tile.owner);
    const i64 *sums = r.sketch_sums + r.round * r.leaf_values;
    const i64 *signs = r.signs + r.round * r.leaf_values;
    double squares = 0;
    FOR_THREADS(i, tile.count) {
      const i64 row = tile.first + i;
      const double weight = weight_of(r, sample, row);
      i64 sketch[SKETCH_WIDTH] = {}, hessian = 0;
      for (i64 k = 0; weight > 0 && k < r.leaf_values; k++) {
        const i64 at = (tile.owner * r.leaf_values + k) * r.rows + row;
        const i64 slope = to_fixed_point(r.slopes[at], scales.slope, weight);
        const i64 curve = greater(1, to_fixed_point(r.curves[at], scales.curve, weight));
        if (r.leaf_values > 1) r.slopes[at] = slope, r.curves[at] = curve;
#pragma unroll
        for (int j = 0; j < SKETCH_WIDTH; j++) sketch[j] += j == sums[k] ? signs[k] * slope : 0;
        hessian += curve;
      }
      r.hessians[tile.owner * r.rows + row] = hessian;
#pragma unroll
      for (int j = 0; j < SKETCH_WIDTH; j++) {
        if (j >= r.outputs) break;
        r.gradients[(tile.owner * r.rows + row) * r.outputs + j] = sketch[j];
        squares += (double)sketch[j] * (double)sketch[j];
      }
    }
    add_from_block(p, r.totals + tile.owner * TOTALS + SQUARES, squares);
  }
}

INLINE double square_scale(const Round& r, i64 tree) {
  return scale_for(r.totals[tree * TOTALS + SQUARES], 62);
}

// As stable_sum adds them, for the trees that need to know what a cut gains by chance.
INLINE void sum_squares(const Round& r, Partials& p) {
  FOR_TEAM_BLOCKS(r, task, r.trees * pieces(r.rows, MOVE_TILE)) {
    const Tile tile = tile_at(r, task, r.first_tree, MOVE_TILE);
    const double cost = r.cut_cost[tile.owner / r.round_trees], scale = square_scale(r, tile.owner);
    if (!r.sets && !(cost > 0 && cost < infinity())) continue;
    const i64* gradients = r.gradients + (tile.owner * r.rows + tile.first) * r.outputs;
    i64 sum = 0;
    FOR_THREADS(i, tile.count * r.outputs) {
      sum += (i64)rint((double)gradients[i] * (double)gradients[i] * scale);
    }
    add_from_block(p, r.squares + tile.owner, sum);
  }
}

INLINE void set_penalties(const Round& r) {
  FOR_TEAM_THREADS(r, task, r.trees) {
    const i64 tree = r.first_tree + task, booster = tree / r.round_trees;
    const Scales scales = scales_of(r, tree);
    const double mass = greater(1, table_row(r, tree * r.capacity)[HESSIAN]);
    const double chance = (double)r.squares[tree] / square_scale(r, tree) / mass;
    const double cost = r.cut_cost[booster];
    double* penalties = r.penalties + tree * (MIN_GAIN + 1);
    penalties[L2] = r.l2[booster] * scales.curve;
    penalties[MIN_HESSIAN] = r.least_hessian[booster] * scales.curve;
    penalties[LEVEL_COST] = LEVEL_SHARE * chance;
    penalties[CUT_COST] = cost < infinity() ? cost * chance : cost;
    penalties[MIN_GAIN] = r.min_gain[booster] * scales.slope / scales.curve * scales.slope;
  }
}
