// Adding rows to the histograms in the pool.
#include "growth.cuh"

INLINE void post(const Growth& g, const Node& n, i64 plane, i64 cell, i64 value) {
  const i64 own = n.notes[SLOT], sibling = g.share ? -1 : n.notes[SIBLING_SLOT];
  if (value && own >= 0) add_global(histogram(g, own, plane) + cell, value);
  if (value && sibling >= 0) add_global(histogram(g, sibling, plane) + cell, -value);
}

// A task is a tile of rows, a group of features and an output. The first output also counts.
KERNEL(WIDE_BLOCK) add_rows(const Growth g) {
  __shared__ u32 counts[GROUP * BINS];
  __shared__ Wide hessians[GROUP * BINS], gradients[GROUP * BINS];
  const i64 groups = (g.width + GROUP - 1) / GROUP, parts = groups * g.outputs;
  FOR_BLOCKS(task, g.counters[SUMS] * parts) {
    const Node n = node_at(g, g.sums[task / parts * 2]);
    const i64 first = g.sums[task / parts * 2 + 1], output = task % parts / groups;
    const i64 feature = task % groups * GROUP;
    if (first >= n.held) continue;
    const int features = lesser(GROUP, g.width - feature);
    FOR_THREADS(cell, features * BINS) {
      counts[cell] = 0;
      hessians[cell] = gradients[cell] = wide(0);
    }
    __syncthreads();
    FOR_THREADS(i, lesser(SUM_TILE, n.held - first)) {
      const i64 row = n.rows[first + i], at = n.tree * g.rows + row;
      const i64 hessian = g.hessians[at], gradient = g.gradients[at * g.outputs + output];
      const u8* bins = g.bins + (n.fold * g.rows + row) * g.width + feature;
      for (int j = 0; j < features; j++) {
        const int cell = j * BINS + bins[j];
        add_shared(gradients + cell, gradient);
        if (output) continue;
        atomicAdd(counts + cell, 1u);
        add_shared(hessians + cell, hessian);
      }
    }
    __syncthreads();
    FOR_THREADS(cell, features * BINS) {
      const i64 position = g.offsets[feature + cell / BINS] + cell % BINS;
      post(g, n, 0, position, counts[cell]);
      post(g, n, 1, position, value_of(hessians[cell]));
      post(g, n, 2 + output, position, value_of(gradients[cell]));
    }
  }
}

// An entry moves its row out of the bin of zeros, to which a reader adds the whole node.
KERNEL(BLOCK) add_entries(const Growth g) {
  constexpr int parts = SUM_TILE / BLOCK;
  FOR_BLOCKS(task, g.counters[SUMS] * parts) {
    const Node n = node_at(g, g.sums[task / parts * 2]);
    const i64 position = g.sums[task / parts * 2 + 1] + task % parts * BLOCK + threadIdx.x;
    if (position >= n.count) continue;
    const i64 row = n.rows[position], at = n.tree * g.rows + row;
    const i64* starts = g.entry_starts + n.fold * (g.rows + 1) + row;
    for (i64 entry = starts[0]; entry < starts[1]; entry++) {
      const i64 column = g.entry_columns[entry], first = g.offsets[column];
      for (i64 plane = 0; plane < 2 + g.outputs; plane++) {
        const i64 value =
            plane == 0 ? 1 : plane == 1 ? g.hessians[at] : g.gradients[at * g.outputs + plane - 2];
        post(g, n, plane, first + g.entry_bins[entry], value);
        post(g, n, plane, first + g.zeros[n.fold * g.width + column], -value);
      }
    }
  }
}
