// exp and log, with the operations of plain/exponential.py in their order.
#pragma once
#include "common.cuh"

constexpr int DEGREE = 11;
constexpr double LARGEST = 700.0, LOG2_E = 1.4426950408889634;
constexpr double LN2_HIGH = 0.693145751953125, LN2_LOW = 1.4286068203094173e-06;
constexpr double ROUNDER = 6755399441055744.0;

// Taylor's series from the term of degree `N` on, divided by `x` to that power.
template <int N, i64 FACTORIAL>
INLINE double series(double x) {
  constexpr double term = 1.0 / FACTORIAL;
  if constexpr (N == DEGREE) return term;
  else return series<N + 1, FACTORIAL * (N + 1)>(x) * x + term;
}

constexpr double LN2 = 0.6931471805599453;
constexpr i64 ROOT_OF_HALF = (i64)0x3FE6A09E667F3BCD;

INLINE double logarithm(double value) {
  const i64 bits = __double_as_longlong(value), power = (bits - ROOT_OF_HALF) >> 52;
  const double near_one = __longlong_as_double(bits - power * ((i64)1 << 52));
  const double ratio = (near_one - 1) / (near_one + 1), square = ratio * ratio;
  double total = 0;
#pragma unroll
  for (int odd = 21; odd > 0; odd -= 2) total = total * square + 2.0 / odd;
  return total * ratio + (double)power * LN2;
}

INLINE double exponential(double given) {
  const double value = given < -LARGEST ? -LARGEST : given > LARGEST ? LARGEST : given;
  const double shifted = value * LOG2_E + ROUNDER, power = shifted - ROUNDER;
  const double rest = value - power * LN2_HIGH - power * LN2_LOW;
  const double scale = __longlong_as_double(((u64)__double_as_longlong(shifted) + 1023) << 52);
  return series<0, 1>(rest) * scale;
}
