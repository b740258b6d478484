// From values to bins.
#include "common.cuh"

struct Binning {
  const float* singles;  // (N, D); this or the next is null
  const double* doubles;
  const double* edges;  // (D, 256)
  u8* bins;             // (N, D)
  i64 size;
  i64 width;
};

KERNEL(BLOCK) bin_values(const Binning b) {
  FOR_GRID(i, b.size) {
    const double value = b.singles ? b.singles[i] : b.doubles[i];
    const double* edges = b.edges + i % b.width * BINS;
    int below = 0;
    for (int step = BINS / 2; step; step /= 2) below += edges[below + step - 1] < value ? step : 0;
    b.bins[i] = value == value ? below + 1 : MISSING_BIN;
  }
}
