// The exponential, with the operations of plain/exponential.py in their order.
#include "common.cuh"

struct Exponential {
  double* values;
  i64 size;
};

constexpr int DEGREE = 11;
constexpr double LARGEST = 700.0, LOG2_E = 1.4426950408889634;
constexpr double LN2_HIGH = 0.693145751953125, LN2_LOW = 1.4286068203094173e-06;
constexpr double ROUNDER = 6755399441055744.0;

KERNEL(BLOCK) exponentiate(const Exponential e) {
  FOR_GRID(i, e.size) {
    const double given = e.values[i];
    const double value = given < -LARGEST ? -LARGEST : given > LARGEST ? LARGEST : given;
    const double shifted = value * LOG2_E + ROUNDER, power = shifted - ROUNDER;
    const double rest = value - power * LN2_HIGH - power * LN2_LOW;
    double factorial = 1;
    for (int term = 2; term <= DEGREE; term++) factorial *= term;
    double sum = 1 / factorial;
    for (int term = DEGREE; term; term--) {
      factorial /= term;
      sum = sum * rest + 1 / factorial;
    }
    e.values[i] = sum * __longlong_as_double(((u64)__double_as_longlong(shifted) + 1023) << 52);
  }
}
