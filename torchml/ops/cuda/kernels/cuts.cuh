// The cuts of one feature in one node, for one warp. Every float is computed with
// the operations of plain/splitting.py, in their order, so that the bits are the same.
#pragma once
#include "exponential.cuh"
#include "growth.cuh"

constexpr int CELLS_EACH = BINS / WARP;
// Where a cut sends missing values.
constexpr int NONE_MISSING = 0, TO_RIGHT = 1, TO_LEFT = 2, SIDES = 3;

struct Cut {
  double score;  // -1 if there is no cut
  i64 code;      // (feature * SIDES + side) * BINS + the last cell on the left; the least wins ties
};

struct Scratch {
  u32 counts[BINS];
  Wide hessians[BINS];
  Wide gradients[BINS];  // of one output at a time
  u8 cells[BINS];        // the occupied bins but the missing one, in cutting order
  union {
    i64 parts[WARP];
    Cut cuts[WARP];
  };
};

INLINE Cut better(Cut a, Cut b) {
  return a.score > b.score || (a.score == b.score && a.code < b.code) ? a : b;
}

// The best of every thread's cut, for all of them.
INLINE Cut best_in_warp(Scratch& s, Cut own) {
  __syncwarp();
  s.cuts[lane()] = own;
  for (int apart = WARP / 2; apart; apart /= 2) {
    __syncwarp();
    if (lane() < apart) s.cuts[lane()] = own = better(own, s.cuts[lane() + apart]);
  }
  __syncwarp();
  return s.cuts[0];
}

// The sum of the values of the threads before this one.
INLINE i64 sum_before(Scratch& s, i64 value) {
  __syncwarp();
  s.parts[lane()] = value;
  __syncwarp();
  i64 sum = 0;
  for (int i = 0; i < lane(); i++) sum += s.parts[i];
  return sum;
}

INLINE int bins_of(const Growth& g, i64 feature) {
  return g.offsets[feature + 1] - g.offsets[feature];
}

INLINE i64 stored(const Growth& g, const Node& n, i64 feature, i64 plane, int bin) {
  const bool holds_zeros = !g.bins && bin == g.zeros[n.fold * g.width + feature];
  const i64 sum = histogram(g, n.notes[SLOT], plane)[g.offsets[feature] + bin];
  return sum + (holds_zeros ? n.sums[COUNT + plane] : 0);
}

// Fill in the gradients of one output and, if `all`, the counts and Hessians.
INLINE void load(const Growth& g, const Node& n, Scratch& s, i64 feature, i64 output, bool all) {
  const bool has_slot = n.notes[SLOT] >= 0;
  __syncwarp();
  FOR_LANES(bin, bins_of(g, feature)) {
    s.gradients[bin] = wide(has_slot ? stored(g, n, feature, 2 + output, bin) : 0);
    if (!all) continue;
    s.counts[bin] = has_slot ? stored(g, n, feature, 0, bin) : 0;
    s.hessians[bin] = wide(has_slot ? stored(g, n, feature, 1, bin) : 0);
  }
  __syncwarp();
  if (has_slot) return;
  for (i64 i = lane(); i < n.count; i += WARP) {
    const i64 at = n.tree * g.rows + n.rows[i];
    const int bin = bin_at(g, n.fold, n.rows[i], feature);
    add_shared(s.gradients + bin, g.gradients[at * g.outputs + output]);
    if (!all) continue;
    atomicAdd(s.counts + bin, 1u);
    add_shared(s.hessians + bin, g.hessians[at]);
  }
  __syncwarp();
}

INLINE bool is_occupied(const Scratch& s, int bin) { return bin != MISSING_BIN && s.counts[bin]; }

// Sort the levels of a category by their smoothed mean gradient. Spoils `s.gradients`.
INLINE void rank_levels(const Growth& g, const Node& n, Scratch& s, i64 feature, int cells) {
  i64 lead = 0;
  const i64* totals = n.sums + GRADIENT;
  for (i64 k = 1; k < g.outputs; k++) {
    if (greater(totals[k], -totals[k]) > greater(totals[lead], -totals[lead])) lead = k;
  }
  if (lead) load(g, n, s, feature, lead, false);
  const double hessian = n.sums[HESSIAN], mean = (double)totals[lead] / hessian;
  const double prior = LEVEL_SMOOTHING * hessian / (double)n.count;
  FOR_LANES(i, cells) {
    const int bin = s.cells[i];
    const double own = value_of(s.hessians[bin]);
    const double key = ((double)value_of(s.gradients[bin]) - own * mean) / (own + prior);
    // As integers that sort alike, because many cards compare doubles slowly.
    s.gradients[bin] = wide(in_order(__double_as_longlong(key + 0.0)));  // with no -0
  }
  __syncwarp();
  u8 bins[CELLS_EACH], ranks[CELLS_EACH];
  FOR_LANES(i, cells) {
    const i64 key = value_of(s.gradients[s.cells[i]]);
    int rank = 0;
    for (int j = 0; j < cells; j++) {
      const i64 other = value_of(s.gradients[s.cells[j]]);
      rank += other < key || (other == key && j < i);
    }
    bins[i / WARP] = s.cells[i];
    ranks[i / WARP] = rank;
  }
  __syncwarp();
  FOR_LANES(i, cells) s.cells[ranks[i / WARP]] = bins[i / WARP];
}

// Fill in `s` for the first output, and return the number of cells.
INLINE int lay_out(const Growth& g, const Node& n, Scratch& s, i64 feature) {
  load(g, n, s, feature, 0, true);
  const int size = bins_of(g, feature), each = (size + WARP - 1) / WARP;
  const int first = lane() * each, stop = lesser(size, first + each);
  int own = 0;
  for (int bin = first; bin < stop; bin++) own += is_occupied(s, bin);
  int position = sum_before(s, own), cells = 0;
  for (int i = 0; i < WARP; i++) cells += s.parts[i];
  for (int bin = first; bin < stop; bin++) {
    if (is_occupied(s, bin)) s.cells[position++] = bin;
  }
  __syncwarp();
  if (g.kinds[n.fold * g.width + feature] == CATEGORICAL) {
    rank_levels(g, n, s, feature, cells);
    load(g, n, s, feature, 0, false);
  }
  return cells;
}

INLINE i64 sum_cells(const Scratch& s, const Wide* sums, int first, int stop) {
  i64 sum = 0;
  for (int i = first; i < stop; i++) sum += value_of(sums[s.cells[i]]);
  return sum;
}

// Whether the values of two children keep to their bounds and to the direction of the feature.
INLINE bool keeps_order(const Growth& g, const Node& n, i64 kind, double left, double right) {
  const double low = g.marks[n.number * MARKS + LOW], high = g.marks[n.number * MARKS + HIGH];
  if (left < low || right < low || left > high || right > high) return false;
  return kind == RISING ? right >= left : kind != FALLING || right <= left;
}

INLINE bool is_allowed(const Growth& g, const Node& n, i64 feature) {
  i64 common = !g.mask_words;
  for (i64 word = 0; word < g.mask_words; word++) {
    common |= g.masks[n.number * g.mask_words + word] & sets_with(g, n, feature)[word];
  }
  return common;
}

// What the outputs so far say of a cut.
struct Merit {
  double spread, left, right;  // for the variance; or the two sides' information
  i64 gradients;               // the sum of those on the left
  bool is_out;
};

// Out of line, as it is long and few forests want it.
static __device__ __noinline__ double information(i64 part, i64 hessian) {
  return (double)part * logarithm((double)greater(1, part) / (double)hessian);
}

// The score of a cut by the criteria other than the variance.
INLINE double gain_in_information(const Growth& g, const Node& n, Merit m, i64 left_hessian) {
  const i64 hessian = n.sums[HESSIAN];
  double whole = 0;
  i64 rest = hessian;
  for (i64 k = 0; k < g.outputs; k++) {
    whole += information(n.sums[GRADIENT + k], hessian);
    rest -= n.sums[GRADIENT + k];
  }
  if (g.criterion == ENTROPY) {
    m.left += information(left_hessian - m.gradients, left_hessian);
    m.right += information(rest - left_hessian + m.gradients, hessian - left_hessian);
    whole += information(rest, hessian);
  }
  return fmax(m.left + m.right - whole, 0.0);
}

// The best of this thread's share of the cuts of `feature`.
INLINE Cut best_cut(const Growth& g, const Node& n, Scratch& s, i64 feature) {
  if (!is_allowed(g, n, feature)) return {-1, 0};
  const int cells = lay_out(g, n, s, feature), each = (cells + WARP - 1) / WARP;
  const int first = lesser(cells, lane() * each), stop = lesser(cells, first + each);
  const i64 kind = g.kinds[n.fold * g.width + feature], missing = s.counts[MISSING_BIN];
  const double l2 = n.penalties[L2];
  Cut best = {-1, 0};
  if (cells + (missing > 0) < 2) return best;
  const i64 drawn = draw(draw(n.notes[KEY], CUTS), feature) * (cells + (missing > 0) - 1) >> 32;
  const bool only_drawn = __double_as_longlong(n.penalties[CUT_COST]) == INFINITY_BITS;
  const double weight = (double)n.sums[HESSIAN] + 2 * l2;
  const double levels = kind == CATEGORICAL ? greater(0, cells - 2) : 0;
  const double level_forfeit = n.penalties[LEVEL_COST] * levels * weight;

  i64 own_count = 0;
  for (int i = first; i < stop; i++) own_count += s.counts[s.cells[i]];
  const i64 count_before = sum_before(s, own_count);
  const i64 hessian_before = sum_before(s, sum_cells(s, s.hessians, first, stop));
  Merit merits[CELLS_EACH][2];
  for (i64 k = 0; k < g.outputs; k++) {
    if (k) load(g, n, s, feature, k, false);
    i64 count = count_before, hessian = hessian_before;
    i64 gradient = sum_before(s, sum_cells(s, s.gradients, first, stop));
    for (int i = first; i < stop; i++) {
      count += s.counts[s.cells[i]];
      hessian += value_of(s.hessians[s.cells[i]]);
      gradient += value_of(s.gradients[s.cells[i]]);
      if (only_drawn && i != drawn) continue;
      for (int with = 0; with <= (missing > 0); with++) {  // the missing values on the left?
        const i64 left_count = count + with * missing;
        if (lesser(left_count, n.count - left_count) < greater(1, n.limits[MIN_LEAF])) continue;
        const i64 left_hessian = hessian + with * value_of(s.hessians[MISSING_BIN]);
        const i64 right_hessian = n.sums[HESSIAN] - left_hessian;
        if ((double)lesser(left_hessian, right_hessian) < n.penalties[MIN_HESSIAN]) continue;
        const i64 left_gradient = gradient + with * value_of(s.gradients[MISSING_BIN]);
        const i64 right_gradient = n.sums[GRADIENT + k] - left_gradient;
        const double left = left_gradient, right = right_gradient;
        const double a = (double)left_hessian + l2, b = (double)right_hessian + l2;
        Merit m = {0, 0, 0, 0, false};
        if (k) m = merits[i - first][with];
        else if (g.is_monotonic) m.is_out = !keeps_order(g, n, kind, left / a, right / b);
        if (g.criterion == VARIANCE) {
          const double difference = left * b - right * a;
          m.spread += difference * difference;
        } else {
          m.left += information(left_gradient, left_hessian);
          m.right += information(right_gradient, right_hessian);
          m.gradients += left_gradient;
          m.is_out |= g.criterion == POISSON && lesser(left_gradient, right_gradient) <= 0;
        }
        if (k + 1 < g.outputs) {
          merits[i - first][with] = m;
        } else if (!m.is_out) {
          double score = g.criterion == VARIANCE
                             ? m.spread / (a * b)
                             : gain_in_information(g, n, m, left_hessian) * weight;
          const double cut_cost = i == drawn ? 0 : n.penalties[CUT_COST];
          const double rest = score - (level_forfeit + cut_cost * weight);
          score = rest > score * LEAST_KEPT ? rest : score * LEAST_KEPT;
          const int side = missing ? TO_RIGHT + with : NONE_MISSING;
          best = better(best, Cut{score, (feature * SIDES + side) * BINS + i});
        }
      }
    }
  }
  return best;
}
