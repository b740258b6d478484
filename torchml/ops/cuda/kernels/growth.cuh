// The state of a batch of growing trees.
//
// Each tree owns `capacity` nodes. The rows of a node are one stretch of `order`, in the half that
// its depth's parity names. Kernels hand work on through lists whose lengths stay on the device,
// so the host need not know how many nodes are open.
//
// A large node keeps its histogram in a slot of the pool. When it splits, the larger child
// inherits the slot, and the rows of the smaller are taken out of it. A node with no slot is
// summed from its rows whenever it is searched.
//
// Each phase of the work is a function that a team of blocks calls. Either the whole grid is one
// team, and a phase is a launch; or each block is a team with a few trees and lists of its own,
// and barriers part the phases.
//
// Where processes share the rows, a node's count is that of all of them, and every open node has a
// slot. The host sums each new histogram across the processes, and takes it out of the sibling's.
#pragma once
#include "block.cuh"

// Columns of `notes`. A node's rows are added to its SLOT and taken out of its SIBLING_SLOT;
// -1 is none. CHOICE is the code of its best cut. HELD counts the rows that it has been given.
// They start at its EDGE in `order`, or end there for a right child.
// RANK is its place in breadth-first order.
constexpr int KEY = 0, SLOT = 1, SIBLING_SLOT = 2, CHOICE = 3, HELD = 4, EDGE = 5, RANK = 6;
constexpr int NOTES = 7;
// Columns of `marks`. GAIN is -1 unless the node waits to split. LOW and HIGH bound its children.
constexpr int GAIN = 0, LOW = 1, HIGH = 2, MARKS = 3;
// Indices into `counters`. SEARCHED is what OPEN was at the last search.
constexpr int OPEN = 0, SEARCHED = 1, SUMS = 2, CHOSEN = 3, MOVES = 4, SLOTS_USED = 5;
constexpr int LEAF_TILES = 6, COUNTERS = 7;
// Rows in one task.
constexpr int SUM_TILE = 8192, MOVE_TILE = 2048;

struct Growth {
  const u8* bins;           // (F, N, D), or null if sparse
  const i64* entry_starts;  // this and the next three as in SparseBins
  const i32* entry_columns;
  const u8* entry_bins;
  const u8* zeros;
  const i64* kinds;      // (F, D)
  const i64* offsets;    // (D + 1,) each feature's first cell in a histogram
  const i64* interactions;  // (F, D, mask_words), or null
  i64* gradients;           // this and the next five as in TreeJobs
  i64* hessians;
  i64* limits;
  i64* keys;
  double* penalties;
  const double* targets;
  const i64* share;  // (T,) this process's rows in each root; null if it has all the rows
  i64* table;     // (T * capacity, 6 + K) as in Grown
  i64* sets;      // (T * capacity, 4), or null
  i64* positions;    // (T * capacity,) depth << 32 | the rows in the leaves to its left
  i64* notes;     // (T * capacity, NOTES)
  double* marks;  // (T * capacity, MARKS)
  i64* masks;     // (T * capacity, mask_words) the sets of features that are still allowed
  i64* ranking;   // (T, capacity) the nodes in breadth-first order
  i64* sizes;     // (T,) nodes so far
  i32* order;     // (T, 2, N)
  // Each team has its own of the next eight.
  i64* pool;  // (slots, 2 + K, cells): counts, Hessians, gradients
  i64* counters;
  i64* open;       // nodes to search
  i64* chosen;     // nodes to split
  i64* sums;       // (node, first row) of tiles to add to histograms
  i64* moves;      // (node, first row) of tiles to hand to children
  double* scores;  // the best cut in each share of each open node
  i64* codes;
  const i64* roots;   // (T,) where each tree starts in the result
  i64* final_table;
  i64* final_sets;
  i32* leaves;
  i64 first_tree;
  i64 trees;
  i64 team_trees;  // how many trees a block takes alone; 0 if the grid is one team
  i64 listed;      // the room in `open` and `chosen`
  i64 tiles;       // in `sums` and `moves`
  i64 rows;
  i64 width;
  i64 outputs;
  i64 capacity;
  i64 cells;
  i64 slots;
  i64 least_stored;  // the fewest rows for which a node gets a slot
  i64 most_drawn;
  i64 busy_warps;  // how many searches it takes to keep a team busy
  i64 is_monotonic;
  i64 mask_words;
  i64 criterion;
  i64 keeps_rows;  // whether leaves, too, are given their rows
};

INLINE i64 team_rank(const Growth& g) { return g.team_trees ? 0 : blockIdx.x; }
INLINE i64 team_size(const Growth& g) { return g.team_trees ? 1 : gridDim.x; }
INLINE bool leads(const Growth& g) { return team_rank(g) == 0 && threadIdx.x == 0; }

// Deal `count` tasks among the groups of so many `threads` in a team.
#define FOR_GROUPS(g, task, count, threads)                                            \
  for (i64 task = team_rank(g) * (blockDim.x / (threads)) + threadIdx.x / (threads), \
           task##_count = (count);                                                     \
       task < task##_count; task += team_size(g) * (blockDim.x / (threads)))
#define FOR_TEAM_BLOCKS(g, task, count) FOR_GROUPS(g, task, count, blockDim.x)
#define FOR_TEAM_WARPS(g, task, count) FOR_GROUPS(g, task, count, WARP)
#define FOR_TEAM_THREADS(g, task, count) FOR_GROUPS(g, task, count, 1)

// Some of the rows of a tree or a booster.
struct Tile {
  i64 owner, first, count;
};

// The tasks are all tiles of the `first` owner, then those of the next, and so on.
INLINE Tile tile_at(const Growth& g, i64 task, i64 first, int size) {
  const i64 tiles = pieces(g.rows, size), row = task % tiles * size;
  return {first + task / tiles, row, lesser(size, g.rows - row)};
}

// A node, and where its data are.
struct Node {
  i64 number, tree, fold, depth, start, count;
  i64* sums;  // its row of the table
  i64* notes;
  const i64* limits;
  const double* penalties;
  i64 held, first;  // this process's rows, and where they start
  i32* rows;
};

INLINE i64* table_row(const Growth& g, i64 node) { return g.table + node * (GRADIENT + g.outputs); }

INLINE i32* order_at(const Growth& g, i64 tree, i64 depth) {
  return g.order + (2 * tree + (depth & 1)) * g.rows;
}

INLINE Node node_at(const Growth& g, i64 number) {
  Node n;
  n.number = number;
  n.tree = number / g.capacity;
  n.limits = g.limits + n.tree * (MAX_LEAVES + 1);
  n.penalties = g.penalties + n.tree * (MIN_GAIN + 1);
  n.fold = n.limits[FOLD];
  n.depth = g.positions[number] >> 32;
  n.start = g.positions[number] & 0xFFFFFFFF;
  n.sums = table_row(g, number);
  n.notes = g.notes + number * NOTES;
  n.count = n.sums[COUNT];
  n.held = n.notes[HELD];
  const bool is_right = n.depth && number % g.capacity % 2 == 0;
  n.first = n.notes[EDGE] - (is_right ? n.held : 0);
  n.rows = order_at(g, n.tree, n.depth) + n.first;
  return n;
}

INLINE i64* histogram(const Growth& g, i64 slot, i64 plane) {
  return g.pool + (slot * (2 + g.outputs) + plane) * g.cells;
}

INLINE int bin_at(const Growth& g, i64 fold, i64 row, i64 feature) {
  if (g.bins) return g.bins[(fold * g.rows + row) * g.width + feature];
  const i64* starts = g.entry_starts + fold * (g.rows + 1) + row;
  for (i64 low = starts[0], high = starts[1]; low < high;) {
    const i64 middle = (low + high) / 2, column = g.entry_columns[middle];
    if (column == feature) return g.entry_bins[middle];
    if (column < feature) low = middle + 1; else high = middle;
  }
  return g.zeros[fold * g.width + feature];
}

INLINE i64* set_of(i64* sets, i64 node) { return sets ? sets + node * SET_WORDS : nullptr; }

// `split` is a node's row of a table, and `set` its levels, or null if no feature has any.
INLINE bool goes_right(const Growth& g, i64 fold, i64 row, const i64* split, const i64* set) {
  const int bin = bin_at(g, fold, row, split[FEATURE]);
  if (bin == MISSING_BIN) return !split[MISSING_LEFT];
  if (set && g.kinds[fold * g.width + split[FEATURE]] == CATEGORICAL) return !in_set(set, bin);
  return bin > split[BIN];
}

// As in random.py.
INLINE i64 draw(i64 key, i64 counter) {
  u32 bits = (u32)(counter + 1) * 0x61C88647u;
  bits = bits ^ bits >> 15 ^ (u32)key;
  bits = (bits ^ bits >> 16) * 0x21F0AAADu;
  bits = (bits ^ bits >> 15) * 0x735A2D97u;
  return bits ^ bits >> 15;
}

// Tasks for a node that holds, or will hold, at most so many `rows`.
INLINE void queue_tiles(const Growth& g, i64* list, int counter, const Node& n, i64 rows,
                        int tile) {
  const i64 tiles = pieces(rows, tile);
  i64* entries = list + 2 * add_global(g.counters + counter, tiles);
  for (i64 i = 0; i < tiles; i++) {
    entries[2 * i] = n.number;
    entries[2 * i + 1] = i * tile;
  }
}

// The sets of features that `feature` is in.
INLINE const i64* sets_with(const Growth& g, const Node& n, i64 feature) {
  return g.interactions + (n.fold * g.width + feature) * g.mask_words;
}

// A zeroed slot, or -1 if the pool has run out.
INLINE i64 take_slot(const Growth& g) {
  const i64 slot = add_global(g.counters + SLOTS_USED, 1);
  return slot < g.slots ? slot : -1;
}

// Fill in all of a new node but its sums.
INLINE Node start_node(const Growth& g, i64 number, i64 position, i64 edge, i64 held, i64 key,
                       double low, double high) {
  g.positions[number] = position;
  g.notes[number * NOTES + EDGE] = edge;
  g.notes[number * NOTES + HELD] = held;
  const Node n = node_at(g, number);
  n.sums[FEATURE] = -1;
  n.sums[BIN] = n.sums[MISSING_LEFT] = n.sums[LEFT] = 0;
  n.notes[KEY] = key;
  n.notes[SLOT] = n.notes[SIBLING_SLOT] = -1;
  double* marks = g.marks + number * MARKS;
  marks[GAIN] = -1;
  marks[LOW] = low;
  marks[HIGH] = high;
  return n;
}

// Queue a new node for the next search, if its limits let it split.
INLINE bool open_node(const Growth& g, const Node& n, i64 leaves) {
  const i64* limits = n.limits;
  if (n.count < limits[MIN_SPLIT] || n.count < 2 * limits[MIN_LEAF]) return false;
  if (n.depth >= limits[MAX_DEPTH] || leaves == limits[MAX_LEAVES]) return false;
  g.open[add_global(g.counters + OPEN, 1)] = n.number;
  return true;
}
