// The phases of growing trees as launches, each of which the whole grid shares.
#include "children.cuh"
#include "histograms.cuh"
#include "partition.cuh"
#include "splitting.cuh"

KERNEL(BLOCK) plant_trees(const Growth g) {
  __shared__ Partials p;
  plant(g, p);
}

KERNEL(BLOCK) open_trees(const Growth g) { open_roots(g); }

KERNEL(WIDE_BLOCK) sum_rows(const Growth g) {
  __shared__ Histograms h;
  add_rows(g, h);
}

KERNEL(BLOCK) sum_entries(const Growth g) { add_entries(g); }

KERNEL(WARP) search_cuts(const Growth g) {
  __shared__ Scratch s;
  search(g, s);
}

KERNEL(WARP) choose_cuts(const Growth g) {
  __shared__ Scratch s;
  choose(g, s);
}

KERNEL(WARP) pick_nodes(const Growth g) {
  __shared__ Scratch s;
  pick(g, s);
}

KERNEL(WARP) split_nodes(const Growth g) {
  __shared__ Scratch s;
  make_children(g, s);
}

KERNEL(BLOCK) part_rows(const Growth g) {
  __shared__ Moves m;
  move_rows(g, m);
}
