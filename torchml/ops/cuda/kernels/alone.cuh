// A block that is a team by itself, and grows its trees from root to leaves.
#pragma once
#include "children.cuh"
#include "histograms.cuh"
#include "partition.cuh"
#include "splitting.cuh"

// Shared memory, which the phases take in turn.
union Workspace {
  Partials partials;
  Histograms histograms;
  Scratch warps[BLOCK / WARP];
  Moves moves;
};

// Make `own`, which is in shared memory, the part of `all` that belongs to `team`.
template <class State>
INLINE void take_part(State& own, const State& all, i64 team) {
  __syncthreads();
  if (threadIdx.x == 0) {
    own = all;
    own.first_tree = team * all.team_trees;
    own.trees = all.team_trees;
    own.pool += team * all.slots * (2 + all.outputs) * all.cells;
    own.counters += team * COUNTERS;
    own.open += team * all.listed;
    own.chosen += team * all.listed;
    own.sums += team * 2 * all.tiles;
    own.moves += team * 2 * all.tiles;
    own.scores += team * greater(all.listed, all.busy_warps);
    own.codes += team * greater(all.listed, all.busy_warps);
  }
  __syncthreads();
}

// From open roots on.
INLINE void grow_alone(const Growth& g, Workspace& w) {
  Scratch& s = w.warps[threadIdx.x / WARP];
  while (true) {
    __syncthreads();
    if (g.bins) add_rows(g, w.histograms); else add_entries(g);
    __syncthreads();
    search(g, s);
    __syncthreads();
    choose(g, s);
    __syncthreads();
    pick(g, s);
    __syncthreads();
    if (!g.counters[CHOSEN]) return;
    make_children(g, s);
    __syncthreads();
    move_rows(g, w.moves);
  }
}
