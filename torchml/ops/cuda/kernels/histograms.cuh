// Adding rows to the histograms in the pool.
#pragma once
#include "growth.cuh"

INLINE void post(const Growth& g, const Node& n, i64 plane, i64 cell, i64 value) {
  const i64 own = n.notes[SLOT], sibling = g.share ? -1 : n.notes[SIBLING_SLOT];
  if (value && own >= 0) add_global(histogram(g, own, plane) + cell, value);
  if (value && sibling >= 0) add_global(histogram(g, sibling, plane) + cell, -value);
}

// The features whose first cell is among the same GROUP_CELLS are summed together, so a task takes
// eight features of 256 bins or hundreds of narrow ones.
constexpr int GROUP_CELLS = 2048, ROWS_IN_FLIGHT = 4;

struct Histograms {
  u32 counts[GROUP_CELLS + BINS];
  Wide hessians[GROUP_CELLS + BINS], gradients[GROUP_CELLS + BINS];
};

INLINE i64 first_feature_from(const Growth& g, i64 cell) {
  i64 low = 0;
  for (i64 high = g.width; low < high;) {
    const i64 middle = (low + high) / 2;
    if (g.offsets[middle] < cell) low = middle + 1; else high = middle;
  }
  return low;
}

// Add every `step`th of `rows` to the cells of `feature`, which start at `start`.
INLINE void add_to_feature(const Growth& g, const Node& n, Histograms& h, const i32* rows,
                           int count, int step, i64 feature, int start, i64 output) {
  const u8* bins = g.bins + n.fold * g.rows * g.width + feature;
  for (int i = 0; i < count; i += ROWS_IN_FLIGHT * step) {
    int cells[ROWS_IN_FLIGHT];
    i64 hessians[ROWS_IN_FLIGHT], gradients[ROWS_IN_FLIGHT];
#pragma unroll
    for (int j = 0; j < ROWS_IN_FLIGHT; j++) {
      const i64 row = rows[i + j * step < count ? i + j * step : i], at = n.tree * g.rows + row;
      cells[j] = start + bins[row * g.width];
      hessians[j] = g.hessians[at];
      gradients[j] = g.gradients[at * g.outputs + output];
    }
#pragma unroll
    for (int j = 0; j < ROWS_IN_FLIGHT; j++) {
      if (i + j * step >= count) break;
      add_shared(h.gradients + cells[j], gradients[j]);
      if (output) continue;
      atomicAdd(h.counts + cells[j], 1u);
      add_shared(h.hessians + cells[j], hessians[j]);
    }
  }
}

// A task is a tile of rows, a group of features and an output. The first output also counts.
// Neighbouring threads take neighbouring features of one row: they read it together, and never
// meet in a cell.
INLINE void add_rows(const Growth& g, Histograms& h) {
  const i64 groups = pieces(g.cells, GROUP_CELLS), parts = groups * g.outputs;
  FOR_TEAM_BLOCKS(g, task, g.counters[SUMS] * parts) {
    const Node n = node_at(g, g.sums[task / parts * 2]);
    const i64 first = g.sums[task / parts * 2 + 1], output = task % parts / groups;
    const i64 feature = first_feature_from(g, task % groups * GROUP_CELLS);
    const int features = first_feature_from(g, (task % groups + 1) * GROUP_CELLS) - feature;
    if (first >= n.held || !features) continue;
    const i64 origin = g.offsets[feature], cells = g.offsets[feature + features] - origin;
    __syncthreads();
    FOR_THREADS(cell, cells) {
      h.counts[cell] = 0;
      h.hessians[cell] = h.gradients[cell] = wide(0);
    }
    __syncthreads();
    const int across = lesser(features, blockDim.x), step = blockDim.x / across;
    const int row = threadIdx.x / across, count = lesser(SUM_TILE, n.held - first) - row;
    for (int j = threadIdx.x % across; row < step && j < features; j += across) {
      const int start = g.offsets[feature + j] - origin;
      add_to_feature(g, n, h, n.rows + first + row, count, step, feature + j, start, output);
    }
    __syncthreads();
    FOR_THREADS(cell, cells) {
      post(g, n, 0, origin + cell, h.counts[cell]);
      post(g, n, 1, origin + cell, value_of(h.hessians[cell]));
      post(g, n, 2 + output, origin + cell, value_of(h.gradients[cell]));
    }
  }
}

// An entry moves its row out of the bin of zeros, to which a reader adds the whole node.
INLINE void add_entries(const Growth& g) {
  constexpr int parts = SUM_TILE / BLOCK;
  FOR_TEAM_BLOCKS(g, task, g.counters[SUMS] * parts) {
    const Node n = node_at(g, g.sums[task / parts * 2]);
    const i64 position = g.sums[task / parts * 2 + 1] + task % parts * BLOCK;
    FOR_THREADS(i, lesser(BLOCK, n.count - position)) {
      const i64 row = n.rows[position + i], at = n.tree * g.rows + row;
      const i64* starts = g.entry_starts + n.fold * (g.rows + 1) + row;
      const i64* gradients = g.gradients + at * g.outputs;
      for (i64 entry = starts[0]; entry < starts[1]; entry++) {
        const i64 column = g.entry_columns[entry], first = g.offsets[column];
        for (i64 plane = 0; plane < 2 + g.outputs; plane++) {
          const i64 value = plane == 0 ? 1 : plane == 1 ? g.hessians[at] : gradients[plane - 2];
          post(g, n, plane, first + g.entry_bins[entry], value);
          post(g, n, plane, first + g.zeros[n.fold * g.width + column], -value);
        }
      }
    }
  }
}
