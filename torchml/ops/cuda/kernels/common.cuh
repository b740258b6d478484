// What all kernels share. They use no toolkit header, and threads meet only at barriers, so that
// NVRTC alone compiles them and a CPU can emulate them.
//
// A kernel takes one struct of 8-byte fields, one field to a line, which source.py reads. It loops
// over its tasks, so any number of blocks will do, and so will blocks and warps of one thread.
#pragma once

typedef unsigned char u8;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define INLINE static __device__ __forceinline__
#define FOR_BLOCKS(task, count) for (i64 task = blockIdx.x; task < (count); task += gridDim.x)
#define FOR_THREADS(i, count) for (int i = threadIdx.x; i < (count); i += blockDim.x)
#define FOR_LANES(i, count) for (int i = lane(); i < (count); i += WARP)
#define FOR_GRID(i, count)                                          \
  for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
       i += (i64)gridDim.x * blockDim.x)

// As in layout.py.
constexpr int BINS = 256, MISSING_BIN = 0, LAST_BIN = 255, SET_WORDS = 4;
constexpr int FEATURE = 0, BIN = 1, MISSING_LEFT = 2, LEFT = 3, COUNT = 4, HESSIAN = 5;
constexpr int GRADIENT = 6;
constexpr int FOLD = 0, MAX_DEPTH = 1, MIN_LEAF = 2, MIN_SPLIT = 3, WIDTH = 4, DRAWN = 5;
constexpr int PRIME = 6, MAX_LEAVES = 7;
constexpr int L2 = 0, MIN_HESSIAN = 1, LEVEL_COST = 2, CUT_COST = 3, MIN_GAIN = 4;
constexpr int VARIANCE = 0, ENTROPY = 1, POISSON = 2;
constexpr int FALLING = -1, RISING = 1, CATEGORICAL = 2;
constexpr int LEFT_KEY = 0, RIGHT_KEY = 1, START = 2, STRIDE = 3, ROW_SAMPLE = 4, CUTS = 5;
constexpr double LEVEL_SMOOTHING = 10.0, LEAST_KEPT = 1e-3;

// Threads in a block.
constexpr int WARP = 32, BLOCK = 256, WIDE_BLOCK = 1024;
constexpr i64 INFINITY_BITS = (i64)0x7FF << 52;

INLINE int lane() { return threadIdx.x % WARP; }
INLINE double infinity() { return __longlong_as_double(INFINITY_BITS); }

INLINE i64 lesser(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 greater(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 pieces(i64 count, i64 size) { return (count + size - 1) / size; }

// An integer that sorts as `value` does. Given that integer's bits, it returns the value's.
INLINE i64 in_order(i64 bits) { return bits < 0 ? bits ^ 0x7FFFFFFFFFFFFFFF : bits; }

// Returns what was there before.
INLINE i64 add_global(i64* sum, i64 value) { return (i64)atomicAdd((u64*)sum, (u64)value); }

INLINE bool in_set(const i64* set, int bin) { return (u64)set[bin >> 6] >> (bin & 63) & 1; }

// A 64-bit sum in shared memory, where only 32-bit atomics are native.
struct Wide {
  u32 low, high;
};

INLINE i64 value_of(Wide sum) { return (i64)((u64)sum.high << 32 | sum.low); }
INLINE Wide wide(i64 value) { return Wide{(u32)value, (u32)((u64)value >> 32)}; }

INLINE void add_shared(Wide* sum, i64 value) {
  const Wide part = wide(value);
  const u32 before = atomicAdd(&sum->low, part.low);
  const u32 high = part.high + (before + part.low < before);
  if (high) atomicAdd(&sum->high, high);
}
