// Sending rows down fitted trees.
#include "common.cuh"

struct Prediction {
  const float* singles;  // (N, D); this or the next is null
  const double* doubles;
  const i32* feature;  // this and the next seven as in Forest
  const double* threshold;
  const i32* set_number;
  const i64* sets;
  const bool* missing_left;
  const i32* left;
  const double* value;
  const i64* starts;
  double* totals;  // (N, K)
  i64 rows;
  i64 width;
  i64 outputs;
  i64 leaf_width;  // 1 or K
  i64 first_tree;
  i64 stop_tree;
  i64 lanes;  // threads that share one total; a power of two
};

INLINE i64 leaf_of(const Prediction& p, i64 tree, i64 row) {
  const i64 root = p.starts[tree];
  i64 node = root;
  for (int feature = p.feature[node]; feature >= 0; feature = p.feature[node]) {
    const i64 at = row * p.width + feature;
    const double value = p.singles ? p.singles[at] : p.doubles[at];
    bool right = value > p.threshold[node];
    if (value != value) {
      right = !p.missing_left[node];
    } else if (p.set_number && p.set_number[node] >= 0) {
      right = !in_set(p.sets + (i64)p.set_number[node] * SET_WORDS, ((i64)value + 1) & LAST_BIN);
    }
    node = root + p.left[node] + right;
  }
  return node;
}

// With few rows, the lanes of a total walk a tree each. One of them adds the leaves, in the
// trees' order, because the order of a float sum decides its last bits.
KERNEL(BLOCK) add_leaves(const Prediction p) {
  __shared__ double found[BLOCK];
  const int lanes = lesser(p.lanes, blockDim.x), lane = threadIdx.x % lanes;
  const int per_block = blockDim.x / lanes;
  const i64 size = p.rows * p.outputs, stride = p.outputs / p.leaf_width;
  const i64 turns = (p.stop_tree - p.first_tree + stride - 1) / stride;
  FOR_BLOCKS(task, (size + per_block - 1) / per_block) {
    const i64 position = task * per_block + threadIdx.x / lanes;
    const i64 row = position % p.rows, output = position / p.rows;
    const i64 first = p.first_tree + (output + stride - p.first_tree % stride) % stride;
    const i64 stop = position < size ? p.stop_tree : 0, column = output % p.leaf_width;
    const bool adds = position < size && lane == 0;
    double total = adds ? p.totals[row * p.outputs + output] : 0;
    for (i64 turn = 0; turn < turns; turn += lanes) {
      const i64 tree = first + (turn + lane) * stride;
      if (tree < stop) found[threadIdx.x] = p.value[leaf_of(p, tree, row) * p.leaf_width + column];
      if (lanes > 1) __syncthreads();
      for (int i = 0; adds && i < lanes && tree + i * stride < stop; i++) {
        total += found[threadIdx.x + i];
      }
      if (lanes > 1) __syncthreads();
    }
    if (adds) p.totals[row * p.outputs + output] = total;
  }
}
