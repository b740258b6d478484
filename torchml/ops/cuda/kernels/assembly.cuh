// Reading grown trees out, and sending rows down them.
#pragma once
#include "growth.cuh"

// Call `write` with each node of `tree`, its breadth-first rank, and that of its left child or 0.
template <class Write>
INLINE void walk_by_level(const Growth& g, Partials& p, i64 tree, Write write) {
  i64* queue = g.ranking + tree * g.capacity;
  if (threadIdx.x == 0) queue[0] = tree * g.capacity;
  for (i64 done = 0, queued = 1; done < queued;) {
    __syncthreads();
    const i64 rank = done + threadIdx.x, node = rank < queued ? queue[rank] : -1;
    const bool splits = node >= 0 && table_row(g, node)[FEATURE] >= 0;
    const Scan scan = block_scan(p, splits);
    const i64 left = splits ? queued + 2 * scan.before : 0;
    if (splits) {
      queue[left] = table_row(g, node)[LEFT];
      queue[left + 1] = queue[left] + 1;
    }
    if (node >= 0) write(node_at(g, node), rank, left);
    done = lesser(queued, done + blockDim.x);
    queued += 2 * scan.total;
  }
}

// Write the first `columns` of a node's row, and its `set` if that is not null.
INLINE void copy_node(const Growth& g, const Node& n, i64 left, i64* row, i64 columns, i64* set) {
  for (i64 column = 0; column < columns; column++) row[column] = n.sums[column];
  row[LEFT] = left;
  const bool has_set = left && g.kinds[n.fold * g.width + row[FEATURE]] == CATEGORICAL;
  for (int word = 0; set && word < SET_WORDS; word++) {
    set[word] = has_set ? set_of(g.sets, n.number)[word] : 0;
  }
}

// The rank of the leaf that any `row` ends in, also one that the tree did not learn from. The
// tree's `nodes` and `sets` are so many words apart.
INLINE i64 leaf_of(const Growth& g, i64 tree, i64 row, const i64* nodes, i64 node_words,
                   const i64* sets, i64 set_words) {
  const i64 fold = g.limits[tree * (MAX_LEAVES + 1) + FOLD];
  i64 rank = 0;
  for (const i64* split = nodes; split[FEATURE] >= 0; split = nodes + rank * node_words) {
    rank = split[LEFT] + goes_right(g, fold, row, split, sets ? sets + rank * set_words : nullptr);
  }
  return rank;
}
