// Giving rows to nodes. The order of their tiles is left to chance: integer sums do not mind.
#pragma once
#include "growth.cuh"

// Where this thread may write `count` rows, of a list whose length is `length`.
INLINE i64 reserve(Partials& p, i64* length, i64 count) {
  const Scan scan = block_scan(p, count);
  return from_first(p, threadIdx.x ? 0 : add_global(length, scan.total)) + scan.before;
}

// List and sum the rows of each tree. The roots' sums start at zero.
INLINE void plant(const Growth& g, Partials& p) {
  FOR_TEAM_BLOCKS(g, task, g.trees * pieces(g.rows, MOVE_TILE)) {
    const Tile tile = tile_at(g, task, g.first_tree, MOVE_TILE);
    const i64 at = tile.owner * g.rows + tile.first, *hessians = g.hessians + at;
    i64* root = table_row(g, tile.owner * g.capacity);
    i64 count = 0, hessian = 0;
    const Stretch own = stretch_of(tile.count);
    for (int i = own.first; i < own.stop; i++) {
      count += hessians[i] > 0;
      hessian += hessians[i];
    }
    i32* listed = order_at(g, tile.owner, 0) + reserve(p, root + COUNT, count);
    for (int i = own.first; i < own.stop; i++) {
      if (hessians[i] > 0) *listed++ = tile.first + i;
    }
    add_from_block(p, root + HESSIAN, hessian);
    for (i64 k = 0; k < g.outputs; k++) {
      i64 gradient = 0;
      FOR_THREADS(i, tile.count) {
        if (hessians[i] > 0) gradient += g.gradients[(at + i) * g.outputs + k];
      }
      add_from_block(p, root + GRADIENT + k, gradient);
    }
  }
}

INLINE void open_roots(const Growth& g) {
  FOR_TEAM_THREADS(g, task, g.trees) {
    const i64 tree = g.first_tree + task, number = tree * g.capacity;
    const i64 held = g.share ? g.share[tree] : table_row(g, number)[COUNT];
    const Node root = start_node(g, number, 0, 0, held, g.keys[tree], -infinity(), infinity());
    for (i64 word = 0; word < g.mask_words; word++) g.masks[number * g.mask_words + word] = -1;
    g.sizes[tree] = 1;
    if (!open_node(g, root, 1) || root.count < g.least_stored) continue;
    root.notes[SLOT] = take_slot(g);
    if (root.notes[SLOT] >= 0) queue_tiles(g, g.sums, SUMS, root, held, SUM_TILE);
  }
}

struct Moves {
  Partials partials;
  bool is_right[MOVE_TILE];
};

INLINE void move_rows(const Growth& g, Moves& m) {
  FOR_TEAM_BLOCKS(g, task, g.counters[MOVES]) {
    const Node n = node_at(g, g.moves[2 * task]);
    const i64 first = g.moves[2 * task + 1], count = lesser(MOVE_TILE, n.held - first);
    if (count <= 0) continue;
    const i64* set = set_of(g.sets, n.number);
    const i32* rows = n.rows + first;
    __syncthreads();
    FOR_THREADS(i, count) m.is_right[i] = goes_right(g, n.fold, rows[i], n.sums, set);
    __syncthreads();
    const Stretch own = stretch_of(count);
    i64 lefts = 0, rights = 0;
    for (int i = own.first; i < own.stop; i++) {
      if (m.is_right[i]) rights++; else lefts++;
    }
    // The children fill their parent's stretch from its two ends.
    i64* held = g.notes + n.sums[LEFT] * NOTES + HELD;
    i32* stretch = order_at(g, n.tree, n.depth + 1) + n.first;
    i32* left = stretch + reserve(m.partials, held, lefts);
    i32* right = stretch + n.held - reserve(m.partials, held + NOTES, rights);
    for (int i = own.first; i < own.stop; i++) *(m.is_right[i] ? --right : left++) = rows[i];
  }
}
