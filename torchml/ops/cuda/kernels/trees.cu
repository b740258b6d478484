// Small trees, each grown by one block.
#include "alone.cuh"

KERNEL(BLOCK) grow_whole_trees(const Growth all) {
  __shared__ Growth g;
  __shared__ Workspace w;
  FOR_BLOCKS(team, all.trees / all.team_trees) {
    take_part(g, all, team);
    plant(g, w.partials);
    __syncthreads();
    open_roots(g);
    grow_alone(g, w);
  }
}
