// What the kernels expect of CUDA, for g++. Each thread of a block is a fiber: see driver.cpp.
#pragma once
#include <cstring>

struct Index {
  unsigned x;
};
extern __thread Index threadIdx, blockIdx;
extern Index blockDim, gridDim;
void barrier(int line);

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __syncthreads() barrier(__LINE__)
#define __popc __builtin_popcount

// Under ThreadSanitizer two blocks run at once. AddressSanitizer guards plain statics only.
#ifdef __SANITIZE_THREAD__
#define __shared__ static __thread
#else
#define __shared__ static
#endif

template <class T>
static inline T atomicAdd(T* sum, T value) {
  return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}

static inline long long __double_as_longlong(double value) {
  return __builtin_bit_cast(long long, value);
}

static inline double __longlong_as_double(long long bits) {
  return __builtin_bit_cast(double, bits);
}
