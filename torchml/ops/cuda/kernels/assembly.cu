// Writing grown trees out in breadth-first order, which is the order of their positions.
#include "growth.cuh"

KERNEL(BLOCK) write_trees(const Growth g) {
  const i64 columns = GRADIENT + g.outputs;
  FOR_GRID(i, g.trees * g.capacity) {
    const i64 tree = i / g.capacity, rank = i % g.capacity, size = g.sizes[tree];
    if (rank >= size) continue;
    const i64 node = tree * g.capacity + g.ranking[i], final = g.roots[tree] + rank;
    const i64* own = table_row(g, node);
    i64* written = g.final_table + final * columns;
    for (i64 column = 0; column < columns; column++) written[column] = own[column];
    if (own[FEATURE] < 0) continue;
    i64 low = rank;
    for (i64 high = size; low < high;) {
      const i64 middle = (low + high) / 2;
      if (g.ranked[i - rank + middle] < g.positions[own[LEFT]]) low = middle + 1;
      else high = middle;
    }
    written[LEFT] = low;
    const i64 fold = g.limits[tree * (MAX_LEAVES + 1) + FOLD];
    if (g.kinds[fold * g.width + own[FEATURE]] != CATEGORICAL) continue;
    for (int word = 0; word < SET_WORDS; word++) {
      g.final_sets[final * SET_WORDS + word] = g.sets[node * SET_WORDS + word];
    }
  }
}

// Of every row, also those that the tree did not learn from.
KERNEL(BLOCK) find_leaves(const Growth g) {
  FOR_GRID(i, g.trees * g.rows) {
    const i64 tree = i / g.rows, row = i % g.rows, root = g.roots[tree];
    const i64 fold = g.limits[tree * (MAX_LEAVES + 1) + FOLD];
    i64 node = root;
    while (true) {
      const i64* split = g.final_table + node * (GRADIENT + g.outputs);
      if (split[FEATURE] < 0) break;
      node = root + split[LEFT] + goes_right(g, fold, row, split, g.final_sets, node);
    }
    g.leaves[i] = node;
  }
}
