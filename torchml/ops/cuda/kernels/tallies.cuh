// Sums over a group of rows that several blocks share, and weighted quantiles from such sums.
//
// Each block sums a tile in shared memory. If there are others it adds that to the group's tally,
// and the last to arrive takes the whole tally, which leaves it zero for the next use.
//
// A quantile is found a digit at a time, from the top of integers that sort as the values do. A
// search holds the digits so far, and how much weight is still wanted among the rows with them.
#pragma once
#include "round.cuh"

constexpr int DIGIT_BITS = 11, DIGITS = 2048, PASSES = 6;
constexpr int FOUND = 0, WANTED = 1;
constexpr u64 TOP_BIT = (u64)1 << 63;

struct Tally {
  Partials partials;
  Wide cells[DIGITS];
};

struct Group {
  i64 output, first, count;  // no two groups of an output share any of `count` places from `first`
};

// Whether this block is the last of its group, and so now has the whole sums in its `cells`.
INLINE bool has_all(const Round& r, Tally& t, const Group& group, int cells) {
  __syncthreads();
  const i64 tiles = pieces(group.count, SUM_TILE);
  if (tiles == 1) return true;
  const i64 slot = group.output * pieces(r.rows, SUM_TILE) + group.first / SUM_TILE;
  i64* tally = r.tallies + slot * r.tally_cells;
  FOR_THREADS(cell, cells) {
    if (value_of(t.cells[cell])) add_global(tally + cell, value_of(t.cells[cell]));
  }
  __threadfence();
  __syncthreads();
  const i64 earlier = threadIdx.x ? 0 : atomicInc((u32*)r.arrivals + slot, tiles - 1);
  if (from_first(t.partials, earlier) != tiles - 1) return false;
  __threadfence();
  FOR_THREADS(cell, cells) t.cells[cell] = wide(atomicExch((u64*)tally + cell, (u64)0));
  __syncthreads();
  return true;
}

INLINE int shift_at(i64 pass) { return greater(0, 64 - DIGIT_BITS * (pass + 1)); }
INLINE double found_value(const i64* search) {
  return __longlong_as_double(in_order(search[FOUND] ^ TOP_BIT));
}

struct Weighted {
  double value;
  i64 weight;
};

// One tile's part in a pass of `search`, for the least value that has `level` of the group's weight
// at or below it; 0 if there is no weight. `item` gives the row at each of the tile's places.
// Returns true in the one thread that has found the pass's digit.
template <class Item>
INLINE bool find_digit(const Round& r, Tally& t, const Group& group, i64 first, i64* search,
                       double level, Item item) {
  const u64 found = r.pass ? search[FOUND] : 0;
  const u64 known = r.pass ? ~(u64)0 << shift_at(r.pass - 1) : 0;
  i64 wanted = r.pass ? search[WANTED] : 0;
  const int shift = shift_at(r.pass);
  __syncthreads();
  FOR_THREADS(digit, DIGITS) t.cells[digit] = wide(0);
  __syncthreads();
  FOR_THREADS(i, lesser(SUM_TILE, group.count - first)) {
    const Weighted own = item(first + i);
    const u64 key = in_order(__double_as_longlong(own.value)) ^ TOP_BIT;
    if (own.weight && (key & known) == found) {
      add_shared(t.cells + (key >> shift) % DIGITS, own.weight);
    }
  }
  if (!has_all(r, t, group, DIGITS)) return false;
  const Stretch own = stretch_of(DIGITS);
  i64 weight = 0;
  for (int digit = own.first; digit < own.stop; digit++) weight += value_of(t.cells[digit]);
  const Scan scan = block_scan(t.partials, weight);
  if (!scan.total && threadIdx.x == 0) search[FOUND] = (i64)TOP_BIT;
  if (!r.pass) wanted = greater(1, (i64)ceil((double)scan.total * level));
  wanted -= scan.before;
  if (!scan.total || wanted <= 0 || wanted > weight) return false;
  int digit = own.first;
  for (; wanted > value_of(t.cells[digit]); digit++) wanted -= value_of(t.cells[digit]);
  search[FOUND] = found | (u64)digit << shift;
  search[WANTED] = wanted;
  return true;
}

// That of one output in a node. Before its tree has grown, the root's serves Huber's loss.
INLINE i64* search_of(const Round& r, i64 node, i64 k) {
  return r.searches + 2 * (node * r.leaf_values + k);
}
