// The phases of a round after its trees have grown: their values, and the new raw scores.
#pragma once
#include "assembly.cuh"
#include "tallies.cuh"

INLINE i64* span_of(const Round& r, i64 tree) {
  const i64 booster = tree / r.round_trees;
  return r.tree_spans + 2 * ((booster * r.rounds + r.round) * r.round_trees + tree % r.round_trees);
}

INLINE i64* record_at(const Round& r, i64 tree, i64 rank) {
  return r.records + (span_of(r, tree)[0] + rank) * r.record_words;
}

INLINE i64 first_value(const Round& r) { return r.record_words - r.leaf_values; }

// Newton's step, from sums in fixed point.
INLINE double newton_step(const Node& n, const Scales& scales, i64 slope, i64 curve) {
  const double hessian = fmax((double)curve, n.penalties[MIN_HESSIAN]) + n.penalties[L2];
  return -((double)slope / scales.slope) / (hessian / scales.curve);
}

INLINE void set_value(const Round& r, const Node& n, i64 k, double step) {
  const double longest = r.parameters[all_outputs(r)];
  const double rate = r.learning_rate[n.tree / r.round_trees];
  const double value = fmin(fmax(step, -longest), longest) * rate;
  record_at(r, n.tree, n.notes[RANK])[first_value(r) + k] = __double_as_longlong(value);
}

// Where the leaves keep their rows, their values come from those, and their tiles are queued.
INLINE void record_trees(const Round& r, Partials& p) {
  FOR_TEAM_BLOCKS(r, task, r.trees) {
    const i64 tree = r.first_tree + task;
    const Scales scales = scales_of(r, tree);
    if (threadIdx.x == 0) {
      span_of(r, tree)[0] = add_global(r.recorded, r.sizes[tree]);
      span_of(r, tree)[1] = r.sizes[tree];
    }
    walk_by_level(r, p, tree, [&](const Node& n, i64 rank, i64 left) {
      i64* record = record_at(r, tree, rank);
      copy_node(r, n, left, record, REDUCTION, r.sets ? record + RECORD_SET : nullptr);
      n.notes[RANK] = rank;
      const i64 *slopes = n.sums + GRADIENT, curve = n.sums[HESSIAN];
      double reduction = 0;
      for (i64 k = 0; k < r.outputs; k++) {
        reduction += -((double)slopes[k] / scales.slope) * newton_step(n, scales, slopes[k], curve);
      }
      record[REDUCTION] = __double_as_longlong(reduction);
      for (i64 k = 0; k < r.leaf_values; k++) record[first_value(r) + k] = 0;
      if (!r.keeps_rows) set_value(r, n, 0, newton_step(n, scales, slopes[0], curve));
      else if (!left) queue_tiles(r, r.sums, LEAF_TILES, n, n.held, SUM_TILE);
    });
  }
}

// Each output's value in each leaf: Newton's step, or a pass towards a quantile of the residuals.
INLINE void refit_leaves(const Round& r, Tally& t) {
  FOR_TEAM_BLOCKS(r, task, r.counters[LEAF_TILES] * r.leaf_values) {
    const i64 *tile = r.sums + task / r.leaf_values * 2, k = task % r.leaf_values;
    const Node n = node_at(r, tile[0]);
    const Group group = {n.tree * r.leaf_values + k, n.first, n.held};
    const i64* slopes = r.slopes + group.output * r.rows;
    const i64* curves = r.curves + group.output * r.rows;
    if (r.loss == QUANTILE) {
      const double *raw = r.raw + group.output * r.rows, *targets = targets_of(r, group.output);
      const auto residual = [&](i64 place) {
        const i64 row = n.rows[place];
        return Weighted{targets[row] - raw[row], curves[row]};
      };
      i64* search = search_of(r, n.number, k);
      const double level = parameter(r, group.output);
      const bool has_found = find_digit(r, t, group, tile[1], search, level, residual);
      if (has_found && r.pass == PASSES - 1) set_value(r, n, k, found_value(search));
      continue;
    }
    i64 slope = 0, curve = 0;
    FOR_THREADS(i, lesser(SUM_TILE, n.held - tile[1])) {
      slope += slopes[n.rows[tile[1] + i]];
      curve += curves[n.rows[tile[1] + i]];
    }
    slope = block_sum(t.partials, slope);
    curve = block_sum(t.partials, curve);
    if (threadIdx.x == 0) t.cells[0] = wide(slope), t.cells[1] = wide(curve);
    if (!has_all(r, t, group, 2) || threadIdx.x) continue;
    const Scales scales = scales_of(r, n.tree);
    set_value(r, n, k, newton_step(n, scales, value_of(t.cells[0]), value_of(t.cells[1])));
  }
}

// Add the trees to the raw scores of all rows, and clear the histograms that they used.
INLINE void end_round(const Round& r) {
  FOR_TEAM_BLOCKS(r, task, r.trees * pieces(r.rows, MOVE_TILE)) {
    const Tile tile = tile_at(r, task, r.first_tree, MOVE_TILE);
    const i64 *root = record_at(r, tile.owner, 0), *sets = r.sets ? root + RECORD_SET : nullptr;
    FOR_THREADS(i, tile.count) {
      const i64 row = tile.first + i, words = r.record_words;
      const i64* leaf = root + words * leaf_of(r, tile.owner, row, root, words, sets, words);
      double* raw = r.raw + tile.owner * r.leaf_values * r.rows + row;
      for (i64 k = 0; k < r.leaf_values; k++) {
        raw[k * r.rows] += __longlong_as_double(leaf[first_value(r) + k]);
      }
    }
  }
  const i64 slots = lesser(r.slots, r.counters[SLOTS_USED]);
  FOR_TEAM_THREADS(r, cell, slots * (2 + r.outputs) * r.cells) r.pool[cell] = 0;
}

// Keep the raw scores that the validation rows had after `round`.
INLINE void stage(const Round& r, i64 round) {
  const i64 size = r.validation_rows, first = r.first_tree * r.leaf_values;
  FOR_TEAM_THREADS(r, task, r.trees * r.leaf_values * size) {
    const i64 output = first + task / size, place = task % size;
    const i64 row = r.validation[output / all_outputs(r) * size + place];
    const i64 staged = (round * r.boosters * all_outputs(r) + output) * size + place;
    r.staged[staged] = r.raw[output * r.rows + row];
  }
}
