// The exponential of each value.
#include "exponential.cuh"

struct Exponential {
  double* values;
  i64 size;
};

KERNEL(BLOCK) exponentiate(const Exponential e) {
  FOR_GRID(i, e.size) e.values[i] = exponential(e.values[i]);
}
