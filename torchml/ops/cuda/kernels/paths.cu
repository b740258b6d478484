// Least squares with an L1 penalty on a Gram matrix. A block takes a path from each strength to the
// next weaker one, by Newton steps on the coefficients that are not zero, as on the CPU.
//
// In place of a triangular factor, whose solves are serial, it keeps a square matrix W for which
// W'W is the inverse of their Hessian. A step, a new column and a lost one then take only products
// with W.
#include "block.cuh"

// Rows of a path's `vectors`. The first four go by column, and the rest by place in the active set.
constexpr int WEIGHTS = 0, SLOPES_NOW = 1, PULLS = 2, HOLDS = 3;
constexpr int DESCENT = 4, SIGNS = 5, STEP = 6, PRODUCT = 7, VECTORS = 8;
// Added to a unit diagonal, so that dependent columns can be factorised.
constexpr double DAMPING = 1e-10;
// A column joins if it is at least this keen, beside the keenest.
constexpr double LEAST_KEENNESS = 0.25;
// Rounding can keep the gap open at the minimum. There the slopes are this close to the penalty's.
constexpr double STATIONARY = 1e-11;
constexpr int MOST_STALLS = 4;

struct Paths {
  const double* grams;    // (F, D, D)
  const double* targets;  // (F, D)
  const double* scales;   // (F, D)
  const double* bounds;   // (F, 3) the null loss, the floor and the tolerance
  const double* l1;       // (F, H)
  const double* l2;
  const i64* candidates;  // (P, length) each path's own, and then -1
  double* factors;        // (tasks, D, D)
  double* vectors;        // (tasks, VECTORS, D), zero at first
  i64* active;            // (tasks, D + 1) how many columns the factor holds, and which
  double* weights;        // (F, H, D)
  i64* steps;             // (F, H)
  bool* solved;
  i64 first_task;  // a task is a fold and a path
  i64 tasks;
  i64 paths;
  i64 length;
  i64 first_place;  // of those along each path that this launch solves
  i64 stop_place;
  i64 width;
  i64 strengths;
  i64 positive;
  i64 most_steps;
};

// One strength on one fold. Every thread has a copy, and all keep the same `size`.
struct Problem {
  const double *gram, *target, *scale;
  double *factor, *vectors;
  i64* columns;
  double l1, l2;
  int width, size;
  bool positive;
};

INLINE double* vector(const Problem& q, int row) { return q.vectors + row * q.width; }
INLINE double l1_of(const Problem& q, int column) { return q.l1 / q.scale[column]; }
INLINE double l2_of(const Problem& q, int column) {
  return q.l2 ? fmin(q.l2 / q.scale[column] / q.scale[column], 1e250) : 0;
}
INLINE double pull_of(const Problem& q, double slope) { return q.positive ? slope : fabs(slope); }

// PRODUCT = W `given`, and then STEP = W' PRODUCT.
template <class Given>
INLINE void solve(const Problem& q, Given given) {
  __syncthreads();
  FOR_THREADS(row, q.size) {
    double sum = 0;
    for (int place = 0; place < q.size; place++) {
      sum += q.factor[row * q.width + place] * given(place);
    }
    vector(q, PRODUCT)[row] = sum;
  }
  __syncthreads();
  FOR_THREADS(place, q.size) {
    double sum = 0;
    for (int row = 0; row < q.size; row++) {
      sum += q.factor[row * q.width + place] * vector(q, PRODUCT)[row];
    }
    vector(q, STEP)[place] = sum;
  }
  __syncthreads();
}

INLINE double squared_product(const Problem& q, Partials& p) {
  double sum = 0;
  FOR_THREADS(row, q.size) sum += vector(q, PRODUCT)[row] * vector(q, PRODUCT)[row];
  return block_sum(p, sum);
}

INLINE void append(Problem& q, Partials& p, int column) {
  const double* products = q.gram + column * q.width;
  solve(q, [&](int place) { return products[q.columns[place]]; });
  const double diagonal = products[column] + l2_of(q, column);
  const double pivot = sqrt(fmax(diagonal - squared_product(q, p), 0.0) + DAMPING * diagonal);
  FOR_THREADS(place, q.size) {
    q.factor[q.size * q.width + place] = -vector(q, STEP)[place] / pivot;
    q.factor[place * q.width + q.size] = 0;
  }
  if (threadIdx.x == 0) {
    q.factor[q.size * q.width + q.size] = 1 / pivot;
    q.columns[q.size] = column;
    vector(q, HOLDS)[column] = 1;
  }
  q.size++;
  __syncthreads();
}

// A reflection gathers W's column `lost` into its last row, and both go. The last place moves up.
INLINE void drop(Problem& q, Partials& p, int lost) {
  const int last = q.size - 1;
  double* normal = vector(q, PRODUCT);
  __syncthreads();
  FOR_THREADS(row, q.size) normal[row] = q.factor[row * q.width + lost];
  const double length = sqrt(squared_product(q, p)), end = normal[last];
  const double tip = end + (end < 0 ? -length : length), half_square = length * fabs(tip);
  FOR_THREADS(place, q.size) {
    double along = tip * q.factor[last * q.width + place];
    for (int row = 0; row < last; row++) along += normal[row] * q.factor[row * q.width + place];
    along /= half_square;
    for (int row = 0; row < last; row++) q.factor[row * q.width + place] -= along * normal[row];
  }
  __syncthreads();
  FOR_THREADS(row, last) q.factor[row * q.width + lost] = q.factor[row * q.width + last];
  if (threadIdx.x == 0) {
    vector(q, HOLDS)[q.columns[lost]] = 0;
    q.columns[lost] = q.columns[last];
    vector(q, DESCENT)[lost] = vector(q, DESCENT)[last];
    vector(q, SIGNS)[lost] = vector(q, SIGNS)[last];
  }
  q.size--;
  __syncthreads();
}

// Give the factor the columns that are not zero, and any whose pull is above `least_pull`.
INLINE void admit(Problem& q, Partials& p, double least_pull) {
  for (int column = 0; column < q.width; column++) {
    const bool wants = vector(q, WEIGHTS)[column] != 0 || vector(q, PULLS)[column] > least_pull;
    if (wants && !vector(q, HOLDS)[column]) append(q, p, column);
  }
}

INLINE void refactorise(Problem& q, Partials& p) {
  __syncthreads();
  FOR_THREADS(column, q.width) vector(q, HOLDS)[column] = 0;
  q.size = 0;
  __syncthreads();
  admit(q, p, infinity());
}

// Go to the minimum with the present signs, holding at zero what gets there on the way.
INLINE void take_newton_step(Problem& q, Partials& p) {
  double *weights = vector(q, WEIGHTS), *descent = vector(q, DESCENT), *signs = vector(q, SIGNS);
  const double* step = vector(q, STEP);
  __syncthreads();
  FOR_THREADS(place, q.size) {
    const int column = q.columns[place];
    const double weight = weights[column], slope = vector(q, SLOPES_NOW)[column];
    signs[place] = (weight ? weight : slope) > 0 ? 1 : -1;
    descent[place] = slope - l2_of(q, column) * weight - l1_of(q, column) * signs[place];
  }
  const auto room = [&](int place) {
    return step[place] * signs[place] < 0 ? -weights[q.columns[place]] / step[place] : infinity();
  };
  for (int before = -1; before != q.size;) {
    before = q.size;
    solve(q, [&](int place) { return descent[place]; });
    double length = 1;
    FOR_THREADS(place, q.size) length = fmin(length, room(place));
    length = -block_max(p, -length);
    FOR_THREADS(place, q.size) {
      double& weight = weights[q.columns[place]];
      if (room(place) <= length) weight = signs[place] = 0; else weight += length * step[place];
      descent[place] *= 1 - length;
    }
    __syncthreads();
    for (int place = q.size - 1; place >= 0; place--) {
      if (!signs[place]) drop(q, p, place);
    }
  }
}

struct Progress {
  double objective, gap;
  double keenest;  // the most that a column at zero pulls beyond its penalty
  double unrest;   // the most that any slope differs from what its penalty allows
};

// Work out the slopes, and from them the duality gap as cpu/sweeps.py does.
INLINE Progress measure(const Problem& q, Partials& p, double null) {
  const double* weights = vector(q, WEIGHTS);
  double loss = 0, lasso = 0, ridge = 0, inner = 0, beyond = 0, shrink = 1, keenest = 0, unrest = 0;
  __syncthreads();
  FOR_THREADS(column, q.width) {
    double slope = q.target[column];
    for (int place = 0; place < q.size; place++) {
      slope -= weights[q.columns[place]] * q.gram[q.columns[place] * q.width + column];
    }
    const double weight = weights[column], l1 = l1_of(q, column), l2 = l2_of(q, column);
    const double excess = pull_of(q, slope) - l1, pull = pull_of(q, slope - l2 * weight);
    vector(q, SLOPES_NOW)[column] = slope;
    vector(q, PULLS)[column] = excess;
    if (excess > 0) beyond += excess * excess / (2 * l2);
    if (pull > l1) shrink = fmin(shrink, l1 / pull);
    if (!weight) {
      keenest = fmax(keenest, excess);
      continue;
    }
    loss -= weight * (q.target[column] + slope) / 2;
    lasso += l1 * fabs(weight);
    ridge += l2 * weight * weight / 2;
    inner += weight * slope;
    unrest = fmax(unrest, fabs(slope - l2 * weight - (weight > 0 ? l1 : -l1)));
  }
  lasso = block_sum(p, lasso), ridge = block_sum(p, ridge), inner = block_sum(p, inner);
  shrink = -block_max(p, -shrink), keenest = block_max(p, keenest);
  const double smooth = fmax(null + block_sum(p, loss), 0.0) + ridge;
  const double shrunk = lasso - shrink * (inner - 2 * ridge) + (1 - shrink) * (1 - shrink) * smooth;
  const double whole = lasso + ridge - inner + block_sum(p, beyond);
  return {smooth + lasso, fmin(whole, shrunk), keenest, fmax(keenest, block_max(p, unrest))};
}

KERNEL(BLOCK) follow_paths(const Paths a) {
  __shared__ Partials p;
  FOR_BLOCKS(task, a.tasks) {
    const i64 fold = (a.first_task + task) / a.paths, path = (a.first_task + task) % a.paths;
    const i64 width = a.width;
    i64* active = a.active + task * (width + 1);
    Problem q = {a.grams + fold * width * width, a.targets + fold * width, a.scales + fold * width,
                 a.factors + task * width * width, a.vectors + task * VECTORS * width, active + 1,
                 0, 0, (int)width, a.first_place ? (int)active[0] : 0, a.positive != 0};
    const double null = a.bounds[3 * fold], floor = a.bounds[3 * fold + 1];
    for (i64 place = a.first_place; place < a.stop_place; place++) {
      if (a.candidates[path * a.length + place] < 0) break;
      const i64 problem = fold * a.strengths + a.candidates[path * a.length + place];
      q.l1 = a.l1[problem], q.l2 = a.l2[problem];
      if (q.l2) refactorise(q, p);
      double lowest = infinity(), narrowest = infinity();
      bool is_solved = false;
      i64 steps = 0;
      for (int stalls = 0;; steps++) {
        const Progress now = measure(q, p, null);
        stalls = now.objective < lowest || now.gap < 0.99 * narrowest ? 0 : stalls + 1;
        lowest = fmin(lowest, now.objective), narrowest = fmin(narrowest, now.gap);
        is_solved = now.gap <= a.bounds[3 * fold + 2] * now.objective + floor ||
                    (stalls && now.unrest <= STATIONARY * sqrt(null));
        if (is_solved || steps >= a.most_steps || stalls > MOST_STALLS) break;
        if (stalls == MOST_STALLS / 2) refactorise(q, p);
        // At a new strength, the columns that are already in move first.
        if (steps || !q.size) admit(q, p, LEAST_KEENNESS * now.keenest);
        take_newton_step(q, p);
      }
      FOR_THREADS(column, width) a.weights[problem * width + column] = vector(q, WEIGHTS)[column];
      if (threadIdx.x == 0) a.steps[problem] = steps, a.solved[problem] = is_solved;
    }
    __syncthreads();
    if (threadIdx.x == 0) active[0] = q.size;
  }
}
