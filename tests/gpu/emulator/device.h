// What the kernels expect of CUDA, for g++. Each thread of a block is a fiber: see driver.cpp.
#pragma once
#include <math.h>

#include <cstring>

struct Index {
  unsigned x;
};
extern __thread Index threadIdx, blockIdx;
extern Index blockDim, gridDim;

// With SERIAL defined, blocks and warps have one thread, so a kernel is a plain, quick function.
#ifdef SERIAL
static inline void barrier(int) { asm volatile("" ::: "memory"); }
#else
void barrier(int line);  // negative for that of a warp
#endif

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __syncthreads() barrier(__LINE__)
#define __syncwarp() barrier(-__LINE__)
#define __threadfence()  // atomicInc, which always goes with it, orders the blocks here

// Under ThreadSanitizer two blocks run at once. AddressSanitizer guards plain statics only.
#ifdef __SANITIZE_THREAD__
#define __shared__ static __thread
#else
#define __shared__ static
#endif

template <class T>
static inline T atomicAdd(T* sum, T value) {
#ifdef SERIAL
  return (*sum += value) - value;
#else
  return __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
#endif
}

template <class T, class Change>
static inline T changed(T* place, int order, Change change) {
  for (T before = 0;;) {
    T after = change(before);
    if (__atomic_compare_exchange(place, &before, &after, false, order, __ATOMIC_RELAXED)) {
      return before;
    }
  }
}

static inline double atomicAdd(double* sum, double value) {
  return changed(sum, __ATOMIC_RELAXED, [&](double before) { return before + value; });
}

static inline unsigned atomicInc(unsigned* count, unsigned last) {
  const auto next = [&](unsigned before) { return before < last ? before + 1 : 0; };
  return changed(count, __ATOMIC_ACQ_REL, next);
}

template <class T>
static inline T atomicExch(T* place, T value) {
  return __atomic_exchange_n(place, value, __ATOMIC_RELAXED);
}

static inline long long __double_as_longlong(double value) {
  return __builtin_bit_cast(long long, value);
}

static inline double __longlong_as_double(long long bits) {
  return __builtin_bit_cast(double, bits);
}
