// Writing grown trees out as in Grown.
#include "assembly.cuh"

KERNEL(BLOCK) write_trees(const Growth g) {
  __shared__ Partials p;
  const i64 columns = GRADIENT + g.outputs;
  FOR_BLOCKS(tree, g.trees) {
    walk_by_level(g, p, tree, [&](const Node& n, i64 rank, i64 left) {
      const i64 final = g.roots[tree] + rank;
      copy_node(g, n, left, g.final_table + final * columns, columns, set_of(g.final_sets, final));
    });
  }
}

KERNEL(BLOCK) find_leaves(const Growth g) {
  const i64 columns = GRADIENT + g.outputs;
  FOR_GRID(i, g.trees * g.rows) {
    const i64 tree = i / g.rows, root = g.roots[tree];
    g.leaves[i] = root + leaf_of(g, tree, i % g.rows, g.final_table + root * columns, columns,
                                 set_of(g.final_sets, root), SET_WORDS);
  }
}
