// The phases of a round as launches, each of which the whole grid shares. Those of levels.cu grow
// the trees in between.
#include "gradients.cuh"
#include "leaves.cuh"
#include "partition.cuh"

// Before each round, and after the last.
KERNEL(BLOCK) turn_round(const Round r) {
  __shared__ Partials p;
  if (r.round) stage(r, r.round - 1);
  if (r.round < r.rounds) begin_round(r, p);
}

KERNEL(BLOCK) weigh_samples(const Round r) {
  __shared__ Partials p;
  weigh_sample(r, p);
}

KERNEL(BLOCK) find_deltas(const Round r) {
  __shared__ Tally t;
  narrow_deltas(r, t);
}

KERNEL(BLOCK) find_derivatives(const Round r) {
  __shared__ Partials p;
  differentiate(r, p);
}

KERNEL(BLOCK) quantise_derivatives(const Round r) {
  __shared__ Partials p;
  quantise(r, p);
}

KERNEL(BLOCK) plant_round(const Round r) {
  __shared__ Partials p;
  plant(r, p);
  sum_squares(r, p);
}

KERNEL(BLOCK) open_round(const Round r) {
  set_penalties(r);
  open_roots(r);
}

KERNEL(BLOCK) record_round(const Round r) {
  __shared__ Partials p;
  record_trees(r, p);
}

KERNEL(BLOCK) refit_round(const Round r) {
  __shared__ Tally t;
  refit_leaves(r, t);
}

KERNEL(BLOCK) add_round(const Round r) { end_round(r); }
