// Splitting the chosen nodes.
#pragma once
#include "cuts.cuh"

// The sum over the left side of a cut, for the warp's last thread.
INLINE i64 sum_left(Scratch& s, const Wide* sums, int cells, int side) {
  const i64 own = sum_cells(s, sums, lane() * CELLS_EACH,
                            lesser(cells, (lane() + 1) * CELLS_EACH));
  return sum_before(s, own) + own + (side == TO_LEFT ? value_of(sums[MISSING_BIN]) : 0);
}

INLINE void share_out(const Growth& g, const Node& n, i64 left, i64 column, i64 sum) {
  table_row(g, left)[column] = sum;
  table_row(g, left + 1)[column] = n.sums[column] - sum;
}

// Levels that the node never saw go with the missing values.
INLINE void write_set(i64* set, const Scratch& s, int going, int cells, bool missing_left) {
  for (int word = 0; word < SET_WORDS; word++) set[word] = missing_left ? -1 : 0;
  for (int i = missing_left ? going : 0; i < (missing_left ? cells : going); i++) {
    set[s.cells[i] >> 6] ^= (i64)((u64)1 << (s.cells[i] & 63));
  }
}

INLINE void start_children(const Growth& g, const Node& n, i64 first, i64 kind) {
  const i64 *on_left = table_row(g, first), *on_right = table_row(g, first + 1);
  const double l2 = n.penalties[L2];
  const double middle = ((double)on_left[GRADIENT] / ((double)on_left[HESSIAN] + l2) +
                         (double)on_right[GRADIENT] / ((double)on_right[HESSIAN] + l2)) / 2;
  const double low = g.marks[n.number * MARKS + LOW], high = g.marks[n.number * MARKS + HIGH];
  const i64 position = (n.depth + 1) << 32 | n.start, key = n.notes[KEY];
  const Node left = start_node(g, first, position, n.first, 0, draw(key, LEFT_KEY),
                               kind == FALLING ? middle : low, kind == RISING ? middle : high);
  const Node right = start_node(g, first + 1, position + left.count, n.first + n.held, 0,
                                draw(key, RIGHT_KEY), kind == RISING ? middle : low,
                                kind == FALLING ? middle : high);
  for (i64 word = 0, words = g.mask_words; word < words; word++) {
    g.masks[first * words + word] = g.masks[(first + 1) * words + word] =
        g.masks[n.number * words + word] & sets_with(g, n, n.sums[FEATURE])[word];
  }
  const Node small = left.count < right.count ? left : right;
  const Node large = left.count < right.count ? right : left;

  const i64 leaves = (first % g.capacity + 3) / 2;
  const bool opens = open_node(g, large, leaves), small_opens = open_node(g, small, leaves);
  if (opens || g.keeps_rows) queue_tiles(g, g.moves, MOVES, n, n.held, MOVE_TILE);
  if (!opens || n.notes[SLOT] < 0 || large.count < g.least_stored) return;
  large.notes[SLOT] = small.notes[SIBLING_SLOT] = n.notes[SLOT];
  if (g.share || (small_opens && small.count >= g.least_stored)) small.notes[SLOT] = take_slot(g);
  queue_tiles(g, g.sums, SUMS, small, lesser(small.count, n.held), SUM_TILE);
}

INLINE void make_children(const Growth& g, Scratch& s) {
  const bool writes = lane() == WARP - 1;
  FOR_TEAM_WARPS(g, task, g.counters[CHOSEN]) {
    const Node n = node_at(g, g.chosen[task]);
    const i64 code = n.notes[CHOICE], feature = code / (SIDES * BINS);
    const int side = code / BINS % SIDES, going = code % BINS + 1;
    const int cells = lay_out(g, n, s, feature);
    const i64 left = writes ? n.tree * g.capacity + add_global(g.sizes + n.tree, 2) : 0;

    i64 own = lane() == 0 && side == TO_LEFT ? s.counts[MISSING_BIN] : 0;
    FOR_LANES(i, going) own += s.counts[s.cells[i]];
    const i64 count = sum_before(s, own) + own, hessian = sum_left(s, s.hessians, going, side);
    for (i64 k = 0; k < g.outputs; k++) {
      if (k) load(g, n, s, feature, k, false);
      const i64 gradient = sum_left(s, s.gradients, going, side);
      if (writes) share_out(g, n, left, GRADIENT + k, gradient);
    }
    if (!writes) continue;
    share_out(g, n, left, COUNT, count);
    share_out(g, n, left, HESSIAN, hessian);

    const i64 kind = g.kinds[n.fold * g.width + feature];
    const bool left_is_larger =
        g.targets ? hessian >= n.sums[HESSIAN] - hessian : count >= n.count - count;
    n.sums[FEATURE] = feature;
    n.sums[MISSING_LEFT] = side == NONE_MISSING ? left_is_larger : side == TO_LEFT;
    n.sums[LEFT] = left;
    if (kind == CATEGORICAL) {
      n.sums[BIN] = going;
      write_set(g.sets + n.number * SET_WORDS, s, going, cells, n.sums[MISSING_LEFT]);
    } else {  // in the middle of the empty bins between the two sides
      n.sums[BIN] = going == cells ? LAST_BIN : (s.cells[going - 1] + s.cells[going] - 1) / 2;
    }
    start_children(g, n, left, kind);
  }
}
