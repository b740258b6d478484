// Sums of absolute differences. torch's own kernel gives each pair a whole block.
#include "common.cuh"

constexpr int QUERIES_EACH = 8;  // that a thread measures against one point

struct Distances {
  const double* queries;  // (Q, D)
  const double* columns;  // (D, P) of the points, so that neighbouring threads read together
  double* distances;      // (Q, P)
  i64 query_count;
  i64 point_count;
  i64 width;
};

KERNEL(BLOCK) manhattan_distances(const Distances d) {
  FOR_GRID(i, pieces(d.query_count, QUERIES_EACH) * d.point_count) {
    const i64 point = i % d.point_count, first = i / d.point_count * QUERIES_EACH;
    const int count = lesser(QUERIES_EACH, d.query_count - first);
    double sums[QUERIES_EACH] = {};
    for (i64 column = 0; column < d.width; column++) {
      const double value = d.columns[column * d.point_count + point];
#pragma unroll
      for (int j = 0; j < QUERIES_EACH; j++) {
        if (j < count) sums[j] += fabs(d.queries[(first + j) * d.width + column] - value);
      }
    }
#pragma unroll
    for (int j = 0; j < QUERIES_EACH; j++) {
      if (j < count) d.distances[(first + j) * d.point_count + point] = sums[j];
    }
  }
}
