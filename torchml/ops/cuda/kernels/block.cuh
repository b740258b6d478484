// What the threads of a block work out together. All of them must make each call.
#pragma once
#include "common.cuh"

struct Partials {
  union {
    i64 whole[BLOCK];
    double real[BLOCK];
  };
  i64 warps[BLOCK / WARP];
};

// Every thread's `value`, joined in a fixed order, for all of them.
template <class T, class Join>
INLINE T join_in_block(T* parts, T value, Join join) {
  __syncthreads();
  parts[threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.x < WARP) {
    for (int i = threadIdx.x + WARP; i < blockDim.x; i += WARP) value = join(value, parts[i]);
    parts[threadIdx.x] = value;
    __syncwarp();
    for (int i = 1; threadIdx.x == 0 && i < WARP; i++) parts[0] = join(parts[0], parts[i]);
  }
  __syncthreads();
  return parts[0];
}

INLINE i64 block_sum(Partials& p, i64 value) {
  return join_in_block(p.whole, value, [](i64 a, i64 b) { return a + b; });
}

INLINE double block_sum(Partials& p, double value) {
  return join_in_block(p.real, value, [](double a, double b) { return a + b; });
}

INLINE double block_max(Partials& p, double value) {
  return join_in_block(p.real, value, [](double a, double b) { return a > b ? a : b; });
}

INLINE void add_from_block(Partials& p, i64* sum, i64 value) {
  value = block_sum(p, value);
  if (threadIdx.x == 0) add_global(sum, value);
}

INLINE void add_from_block(Partials& p, double* sum, double value) {
  value = block_sum(p, value);
  if (threadIdx.x == 0) atomicAdd(sum, value);
}

// This thread's stretch of `count` items, where their order is to be kept.
struct Stretch {
  int first, stop;
};

INLINE Stretch stretch_of(int count) {
  const int each = (count + blockDim.x - 1) / blockDim.x, first = threadIdx.x * each;
  return {first, (int)lesser(count, first + each)};
}

struct Scan {
  i64 before, total;  // the sums of the threads before this one, and of all
};

INLINE Scan block_scan(Partials& p, i64 value) {
  const int warp = threadIdx.x / WARP;
  __syncthreads();
  p.whole[threadIdx.x] = value;
  __syncwarp();
  Scan scan = {0, 0};
  for (int i = warp * WARP; i < threadIdx.x; i++) scan.before += p.whole[i];
  if (lane() == WARP - 1) p.warps[warp] = scan.before + value;
  __syncthreads();
  for (int i = 0; i < blockDim.x / WARP; i++) {
    scan.before += i < warp ? p.warps[i] : 0;
    scan.total += p.warps[i];
  }
  return scan;
}

// The first thread's `value`, for all of them.
INLINE i64 from_first(Partials& p, i64 value) {
  __syncthreads();
  if (threadIdx.x == 0) p.whole[0] = value;
  __syncthreads();
  return p.whole[0];
}
