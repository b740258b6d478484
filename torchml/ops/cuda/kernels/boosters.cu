// Boosters on a small table, each of which one block takes through several rounds.
#include "alone.cuh"
#include "gradients.cuh"
#include "leaves.cuh"

// Set a field of the state that the block shares.
INLINE void advance(i64& field, i64 value) {
  __syncthreads();
  if (threadIdx.x == 0) field = value;
  __syncthreads();
}

KERNEL(BLOCK) grow_whole_rounds(const Round all) {
  __shared__ Round r;
  __shared__ union {
    Workspace trees;
    Tally tally;
  } w;
  Partials& p = w.trees.partials;
  FOR_BLOCKS(booster, all.boosters) {
    take_part(r, all, booster);
    for (i64 round = all.round; round < all.stop_round; round++) {
      advance(r.round, round);
      begin_round(r, p);
      __syncthreads();
      if (r.finds_delta) weigh_sample(r, p);
      for (int pass = 0; all.finds_delta && pass < PASSES; pass++) {
        advance(r.pass, pass);
        narrow_deltas(r, w.tally);
      }
      __syncthreads();
      differentiate(r, p);
      __syncthreads();
      quantise(r, p);
      __syncthreads();
      plant(r, p);
      sum_squares(r, p);
      __syncthreads();
      set_penalties(r);
      open_roots(r);
      grow_alone(r, w.trees);
      record_trees(r, p);
      for (int pass = 0; pass < (all.loss == QUANTILE ? PASSES : all.keeps_rows); pass++) {
        advance(r.pass, pass);
        refit_leaves(r, w.tally);
      }
      __syncthreads();
      end_round(r);
      __syncthreads();
      stage(r, round);
    }
  }
}
