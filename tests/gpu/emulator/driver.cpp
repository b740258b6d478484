// A stand-in for the CUDA driver that runs kernels built by g++.
//
// Blocks, their warps, and the threads between two barriers run in a shuffled order, so code that
// leans on an order goes wrong.
// With RACES defined, ThreadSanitizer is told that only barriers order threads.
// This file itself is never instrumented.
#include <dlfcn.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "device.h"

#ifdef RACES
#include <sanitizer/tsan_interface.h>
// Two blocks of two warps show every kind of race, and the sanitizer crawls with many more threads.
constexpr unsigned WORKERS = 2, MOST_RUN = 64;
#else
constexpr unsigned WORKERS = 1, MOST_RUN = 1024;
static void __tsan_acquire(void*) {}
static void __tsan_release(void*) {}
static void* __tsan_create_fiber(unsigned) { return nullptr; }
static void* __tsan_get_current_fiber() { return nullptr; }
static void __tsan_switch_to_fiber(void*, unsigned) {}
constexpr unsigned __tsan_switch_to_fiber_no_sync = 0;
#endif

__thread Index threadIdx, blockIdx;
Index blockDim, gridDim;

namespace {

enum Status { OK, INVALID = 1, BAD_IMAGE = 200, BAD_CONTEXT = 201, NOT_FOUND = 500, DIVERGED = 719 };
constexpr int MOST_THREADS = 1024, LANES = 32, STACK = 128 << 10, FINISHED = 1 << 30;

// Written by the build: a kernel's entry calls it with the struct that it is pointed to.
typedef void (*Entry)(void*);
struct Function {
  Entry entry;
  intptr_t context;
};

struct Fiber {
  void* registers[5];
  void* watcher;
  int line;  // of the barrier that it waits at
  bool exists;
};

struct Worker {
  Fiber scheduler, fibers[MOST_THREADS], *running;
  unsigned warps[MOST_THREADS / LANES], lanes[LANES], round, warp_round;
  uint64_t random = 88172645463325252u;
  // Addresses for the sanitizer to order events by.
  char gates[2], warp_gates[MOST_THREADS / LANES][2], start, end;
  bool diverged;
} workers[WORKERS];

__thread Worker* worker;
__thread intptr_t contexts[8];
__thread int depth;
std::mutex one_launch;
Entry entry;
void* argument;
long launches;

// These two, unlike swapcontext and longjmp, make no system call and are not intercepted.
__attribute__((noinline)) void jump(Fiber* to) { __builtin_longjmp(to->registers, 1); }
void live();

__attribute__((noinline)) void create(Fiber* fiber) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(STACK), 0, STACK};
  makecontext(&context, live, 0);
  fiber->exists = true;
  fiber->watcher = __tsan_create_fiber(0);
  __tsan_switch_to_fiber(fiber->watcher, __tsan_switch_to_fiber_no_sync);
  setcontext(&context);
}

__attribute__((noinline)) void pass(Fiber* from, Fiber* to) {
  if (__builtin_setjmp(from->registers)) return;
  if (!to->exists) create(to);
  __tsan_switch_to_fiber(to->watcher, __tsan_switch_to_fiber_no_sync);
  jump(to);
}

void live() {
  Worker* const own = worker;
  for (Fiber* const self = own->running;; pass(self, &own->scheduler)) {
    __tsan_acquire(&own->start);
    entry(argument);
    __tsan_release(&own->end);
    self->line = FINISHED;
  }
}

uint64_t next_random(Worker* w) {
  w->random ^= w->random << 13;
  w->random ^= w->random >> 7;
  return w->random ^= w->random << 17;
}

void shuffle(Worker* w, unsigned* order, unsigned count) {
  for (unsigned i = 0; i < count; i++) {
    order[i] = i;
    std::swap(order[i], order[next_random(w) % (i + 1)]);
  }
}

// Up to the next barrier of the whole block, however far the other warps are behind.
void run_warp(Worker* w, unsigned warp) {
  Fiber* const fibers = w->fibers + warp * LANES;
  for (bool goes_on = true; goes_on; w->warp_round++) {
    const unsigned shift = next_random(w);
    for (unsigned i = 0; i < LANES; i++) {
      threadIdx.x = warp * LANES + w->lanes[(i + shift) % LANES];
      w->running = w->fibers + threadIdx.x;
      if (w->running->line != FINISHED) pass(&w->scheduler, w->running);
    }
    for (unsigned i = 0; i < LANES; i++) w->diverged |= fibers[i].line != fibers[0].line;
    goes_on = fibers[0].line < 0;
  }
}

void run_block(Worker* w) {
  const unsigned threads = blockDim.x;
  shuffle(w, w->lanes, LANES);
  for (unsigned i = 0; i < threads; i++) w->fibers[i].line = 0;
  __tsan_release(&w->start);
  for (bool waiting = true; waiting; w->round++) {
    shuffle(w, w->warps, threads / LANES);
    for (unsigned i = 0; i < threads / LANES; i++) run_warp(w, w->warps[i]);
    waiting = false;
    for (unsigned i = 0; i < threads; i++) {
      waiting |= w->fibers[i].line != FINISHED;
      w->diverged |= w->fibers[i].line != w->fibers[0].line;
    }
  }
  __tsan_acquire(&w->end);
}

void run_blocks(unsigned number) {
  Worker* const w = worker = workers + number;
  w->scheduler.exists = true;
  w->scheduler.watcher = __tsan_get_current_fiber();
  const unsigned shift = launches % gridDim.x;
  for (unsigned i = number; i < gridDim.x; i += WORKERS) {
    blockIdx.x = (gridDim.x + shift - i) % gridDim.x;
#ifdef SERIAL
    blockDim.x = 1;
    entry(argument);
#else
    run_block(w);
#endif
  }
}

intptr_t current() { return depth ? contexts[depth - 1] : 0; }

}  // namespace

#ifndef SERIAL
void barrier(int line) {
  Worker* const w = worker;
  char* const gate =
      line < 0 ? w->warp_gates[threadIdx.x / LANES] + w->warp_round % 2 : w->gates + w->round % 2;
  w->running->line = line;
  __tsan_release(gate);
  pass(w->running, &w->scheduler);
  __tsan_acquire(gate);
}
#endif

// A context is its device's number plus one, and so are a module and the stream of a device.
extern "C" {

int cuInit(unsigned flags) { return flags ? INVALID : OK; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, OK; }
int cuDevicePrimaryCtxRetain(intptr_t* context, int device) { return *context = device + 1, OK; }
int cuCtxPushCurrent_v2(intptr_t context) { return contexts[depth++] = context, OK; }
int cuCtxPopCurrent_v2(intptr_t* context) { return *context = contexts[--depth], OK; }

int cuGetErrorString(int status, const char** text) {
  *text = status == DIVERGED ? "the threads of a block wait at different barriers" : "refused";
  return OK;
}

int cuModuleLoadData(intptr_t* module, const char* image) {
  if (memcmp(image, "\177ELF", 4) && !strstr(image, ".visible .entry")) return BAD_IMAGE;
  return (*module = current()) ? OK : BAD_CONTEXT;
}

int cuModuleGetFunction(Function** function, intptr_t module, const char* name) {
  if (module != current()) return BAD_CONTEXT;
  Dl_info self;
  dladdr((void*)run_blocks, &self);
  char symbol[80] = "enter_";
  void* found = dlsym(dlopen(self.dli_fname, RTLD_NOW), strncat(symbol, name, 70));
  *function = new Function{(Entry)found, module};
  return found ? OK : NOT_FOUND;
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                   intptr_t stream, void** arguments, void** extra) {
  if (function->context != current() || stream != current()) return BAD_CONTEXT;
  if (!blocks || !threads || threads > MOST_THREADS || threads % LANES || shared || extra) return INVALID;
  if (grid_y * grid_z * block_y * block_z != 1) return INVALID;
  const std::lock_guard<std::mutex> lock(one_launch);
  entry = function->entry, argument = arguments[0], gridDim.x = blocks;
  blockDim.x = threads < MOST_RUN ? threads : MOST_RUN;
  launches++;
  std::vector<std::thread> others;
  for (unsigned number = 1; number < WORKERS; number++) others.emplace_back(run_blocks, number);
  run_blocks(0);
  for (std::thread& other : others) other.join();
  bool diverged = false;
  for (Worker& w : workers) diverged |= std::exchange(w.diverged, false);
  return diverged ? DIVERGED : OK;
}
}
