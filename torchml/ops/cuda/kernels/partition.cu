// Giving rows to nodes. Their order within a node is left to chance: integer sums do not mind.
#include "growth.cuh"

constexpr int ROWS_EACH = MOVE_TILE / BLOCK;

// Where this thread may write `count` rows, of a list whose length is `length`.
INLINE i64 reserve(i64* length, u32 count) {
  __shared__ u32 taken;
  __shared__ i64 first;
  if (threadIdx.x == 0) taken = 0;
  __syncthreads();
  const u32 position = atomicAdd(&taken, count);
  __syncthreads();
  if (threadIdx.x == 0) first = add_global(length, taken);
  __syncthreads();
  return first + position;
}

INLINE void add_from_block(i64* sum, i64 value) {
  __shared__ Wide total;
  if (threadIdx.x == 0) total = wide(0);
  __syncthreads();
  add_shared(&total, value);
  __syncthreads();
  if (threadIdx.x == 0) add_global(sum, value_of(total));
}

// List and sum the rows of each tree. The roots' sums start at zero.
KERNEL(BLOCK) plant(const Growth g) {
  const i64 tiles = (g.rows + MOVE_TILE - 1) / MOVE_TILE;
  FOR_BLOCKS(task, g.trees * tiles) {
    const i64 tree = task / tiles, first = task % tiles * MOVE_TILE + threadIdx.x * ROWS_EACH;
    const i64 stop = lesser(first + ROWS_EACH, g.rows);
    const i64* hessians = g.hessians + tree * g.rows;
    i64* root = table_row(g, tree * g.capacity);
    i64 count = 0, hessian = 0;
    for (i64 row = first; row < stop; row++) {
      count += hessians[row] > 0;
      hessian += hessians[row];
    }
    i64 position = tree * g.rows + reserve(root + COUNT, count);
    for (i64 row = first; row < stop; row++) {
      if (hessians[row] > 0) g.order[position++] = row;
    }
    add_from_block(root + HESSIAN, hessian);
    for (i64 k = 0; k < g.outputs; k++) {
      i64 gradient = 0;
      for (i64 row = first; row < stop; row++) {
        if (hessians[row] > 0) gradient += g.gradients[(tree * g.rows + row) * g.outputs + k];
      }
      add_from_block(root + GRADIENT + k, gradient);
    }
  }
}

KERNEL(BLOCK) open_roots(const Growth g) {
  const double infinity = __longlong_as_double(0x7FF0000000000000);
  FOR_GRID(tree, g.trees) {
    const i64 number = tree * g.capacity;
    const i64 held = g.share ? g.share[tree] : table_row(g, number)[COUNT];
    const Node root = start_node(g, number, 0, 0, held, g.keys[tree], -infinity, infinity);
    g.sizes[tree] = 1;
    if (!open_node(g, root, 1) || root.count < g.least_stored) continue;
    root.notes[SLOT] = take_slot(g);
    if (root.notes[SLOT] >= 0) queue_tiles(g, g.sums, SUMS, root, held, SUM_TILE);
  }
}

KERNEL(BLOCK) move_rows(const Growth g) {
  FOR_BLOCKS(task, g.counters[MOVES]) {
    const Node n = node_at(g, g.moves[2 * task]);
    const i64 first = g.moves[2 * task + 1] + threadIdx.x * ROWS_EACH;
    const int own = greater(0, lesser(ROWS_EACH, n.held - first));
    u32 rights = 0;
    for (int i = 0; i < own; i++) {
      rights |= (u32)goes_right(g, n.fold, n.rows[first + i], n.sums, g.sets, n.number) << i;
    }
    // The children fill their parent's stretch from its two ends.
    i32* stretch = order_at(g, n.tree, n.depth + 1) + n.first;
    for (u32 side = 0; side < 2; side++) {
      const i64 count = side ? __popc(rights) : own - __popc(rights);
      const i64 before = reserve(g.notes + (n.sums[LEFT] + side) * NOTES + HELD, count);
      i64 position = side ? n.held - before - count : before;
      for (int i = 0; i < own; i++) {
        if ((rights >> i & 1) == side) stretch[position++] = n.rows[first + i];
      }
    }
  }
}
