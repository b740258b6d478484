// Finding each open node's best split, and choosing the nodes that split next.
#pragma once
#include "cuts.cuh"

// The features of a node, in the order in which it tries them.
struct Features {
  i64 next, stride, prime, width;
};

INLINE Features features_of(const Node& n) {
  const i64 prime = n.limits[PRIME], key = n.notes[KEY];
  return {draw(key, START) % prime, 1 + draw(key, STRIDE) % (prime - 1), prime, n.limits[WIDTH]};
}

INLINE i64 take(Features& f) {
  while (true) {
    const i64 feature = f.next;
    f.next += f.next + f.stride < f.prime ? f.stride : f.stride - f.prime;
    if (feature < f.width) return feature;
  }
}

// The warps among which each node's features are dealt: the fewer the nodes, the more.
INLINE i64 shares_of(const Growth& g, i64 nodes) {
  return greater(1, lesser(g.most_drawn, g.busy_warps / greater(1, nodes)));
}

INLINE void search(const Growth& g, Scratch& s) {
  if (leads(g)) {
    g.counters[SUMS] = g.counters[CHOSEN] = g.counters[MOVES] = 0;
    g.counters[SEARCHED] = g.counters[OPEN];
  }
  const i64 shares = shares_of(g, g.counters[OPEN]);
  FOR_TEAM_WARPS(g, task, g.counters[OPEN] * shares) {
    const Node n = node_at(g, g.open[task / shares]);
    Features features = features_of(n);
    Cut best = {-1, 0};
    for (i64 turn = 0, own = task % shares; turn < n.limits[DRAWN]; turn++) {
      const i64 feature = take(features);
      if (turn < own) continue;
      best = better(best, best_cut(g, n, s, feature));
      own += shares;
    }
    best = best_in_warp(s, best);
    if (lane() == 0) {
      g.scores[task] = best.score;
      g.codes[task] = best.code;
    }
  }
}

INLINE bool is_mixed(const Growth& g, const Node& n, Scratch& s) {
  const double* targets = g.targets + n.fold * g.rows;
  const double first = targets[n.rows[0]];
  for (i64 start = 0, size = WARP; start < n.count; start += size, size *= 2) {
    bool differs = false;
    for (i64 i = start + lane(); i < lesser(n.count, start + size); i += WARP) {
      differs |= targets[n.rows[i]] != first;
    }
    sum_before(s, differs);
    for (int i = 0; i < WARP; i++) differs |= s.parts[i];
    if (differs) return true;
  }
  return false;
}

// Join the shares of each open node. It splits at once, or waits if its tree's leaves are limited.
INLINE void choose(const Growth& g, Scratch& s) {
  if (leads(g)) g.counters[OPEN] = 0;
  const i64 shares = shares_of(g, g.counters[SEARCHED]);
  FOR_TEAM_WARPS(g, task, g.counters[SEARCHED]) {
    const Node n = node_at(g, g.open[task]);
    if (g.targets && !is_mixed(g, n, s)) continue;
    Cut best = {-1, 0};
    FOR_LANES(share, shares) {
      best = better(best, Cut{g.scores[task * shares + share], g.codes[task * shares + share]});
    }
    best = best_in_warp(s, best);
    // Past its share of features a node goes on only until one of them can split it.
    Features features = features_of(n);
    for (i64 turn = 0; best.score < 0 && turn < n.limits[WIDTH]; turn++) {
      const i64 feature = take(features);
      if (turn >= n.limits[DRAWN]) best = best_in_warp(s, best_cut(g, n, s, feature));
    }
    if (lane()) continue;
    const double l2 = n.penalties[L2], hessian = n.sums[HESSIAN];
    double squares = 0;
    for (i64 k = 0; k < g.outputs; k++) {
      squares += (double)n.sums[GRADIENT + k] * (double)n.sums[GRADIENT + k];
    }
    const double surplus = best.score - squares * l2 / (hessian + l2);
    if (!(surplus > 0 || (surplus == 0 && g.targets))) continue;
    const double gain = surplus / (hessian + 2 * l2);
    if (gain < n.penalties[MIN_GAIN]) continue;
    n.notes[CHOICE] = best.code;
    if (n.limits[MAX_LEAVES]) g.marks[n.number * MARKS + GAIN] = gain;
    else g.chosen[add_global(g.counters + CHOSEN, 1)] = n.number;
  }
}

// In each tree whose leaves are limited, the node that gains most, and of equals the leftmost.
INLINE void pick(const Growth& g, Scratch& s) {
  FOR_TEAM_WARPS(g, task, g.trees) {
    const i64 tree = g.first_tree + task;
    const i64 most = g.limits[tree * (MAX_LEAVES + 1) + MAX_LEAVES], root = tree * g.capacity;
    if ((g.sizes[tree] + 1) / 2 >= most) continue;
    Cut best = {-1, 0};
    for (i64 i = lane(); i < g.sizes[tree]; i += WARP) {
      const i64 start = g.positions[root + i] & 0xFFFFFFFF;
      best = better(best, Cut{g.marks[(root + i) * MARKS + GAIN], start << 32 | i});
    }
    best = best_in_warp(s, best);
    if (lane() || best.score < 0) continue;
    const i64 node = root + (best.code & 0xFFFFFFFF);
    g.marks[node * MARKS + GAIN] = -1;
    g.chosen[add_global(g.counters + CHOSEN, 1)] = node;
  }
}
