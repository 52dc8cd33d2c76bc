// CUDA's threads on the host. Each thread of a block is a fibre, which runs until it meets a barrier.
//
// A warp runs as far ahead of the others as barriers let it, and odd blocks run their threads backwards. So a missing
// barrier changes the result. Shared memory starts each block as garbage.
#pragma once

#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <ucontext.h>

struct Dimensions {
  unsigned x, y;
};
static Dimensions threadIdx, blockIdx, gridDim;
static const char *current_call = "";

[[noreturn]] static void fault(const char *what, unsigned long long one = 0, unsigned long long other = 0) {
  fprintf(stderr, "emulator: %s: %s (%llu, %llu)\n", current_call, what, one, other);
  abort();
}

#define CHECK_INDEX(index, length) if ((index) >= (length)) fault("an index is out of bounds", index, length)
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static __attribute__((section("block_memory")))
extern "C" char __start_block_memory[], __stop_block_memory[];

namespace fibres {

constexpr unsigned COUNT = 256, LANES = 32, STACK = 64 << 10;
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };

struct Fibre {
  jmp_buf place;
  State state;
  // What it offers to a shuffle. Two slots let it offer the next while others still read the last.
  unsigned long long offers[2];
  unsigned shuffles;
};
static Fibre all[COUNT];
static jmp_buf scheduler;
static const std::function<void()> *kernel;

static void pause(State state) {
  Fibre &own = all[threadIdx.x];
  own.state = state;
  if (!_setjmp(own.place)) _longjmp(scheduler, 1);
}

static void live() {
  for (;;) {
    pause(DONE);
    (*kernel)();
  }
}

// Only the first switch to a stack needs a context, which costs a system call.
static void start(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(STACK), 0, STACK};
  makecontext(&context, live, 0);
  threadIdx = {thread, 0};
  if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((noinline)) static void resume(unsigned thread) {
  threadIdx = {thread, 0};
  if (!_setjmp(scheduler)) _longjmp(all[thread].place, 1);
}

// Runs a warp to the block's next barrier or to its end, and tells which.
static State run_warp(unsigned first, unsigned flip) {
  for (;;) {
    for (unsigned lane = 0; lane < LANES; lane++) resume((first + lane) ^ flip);
    State state = all[first ^ flip].state;
    for (unsigned lane = 0; lane < LANES; lane++)
      if (all[(first + lane) ^ flip].state != state) fault("the lanes of a warp meet different barriers", blockIdx.x, first);
    if (state != AT_WARP_BARRIER) return state;
  }
}

static void run_block(unsigned flip) {
  memset(__start_block_memory, 0xff, __stop_block_memory - __start_block_memory);
  for (Fibre &fibre : all) fibre.shuffles = 0;
  for (State state = READY; state != DONE;) {
    state = run_warp(0, flip);
    for (unsigned first = LANES; first < COUNT; first += LANES)
      if (run_warp(first, flip) != state) fault("not all threads of a block meet a barrier", blockIdx.x, first);
  }
}

static void run_grid(Dimensions grid, const std::function<void()> &body) {
  static unsigned started = 0, blocks = 0;
  while (started < COUNT) start(started++);
  kernel = &body, gridDim = grid;
  for (unsigned y = 0; y < grid.y; y++)
    for (unsigned x = 0; x < grid.x; x++) {
      blockIdx = {x, y};
      run_block(blocks++ % 2 ? COUNT - 1 : 0);
    }
}

}  // namespace fibres

static void __syncthreads() { fibres::pause(fibres::AT_BLOCK_BARRIER); }
static void __syncwarp() { fibres::pause(fibres::AT_WARP_BARRIER); }

template <class T> static T __shfl_xor_sync(unsigned lanes, T value, unsigned distance) {
  if (lanes != 0xffffffff) fault("only whole warps can shuffle", lanes);
  unsigned slot = fibres::all[threadIdx.x].shuffles++ % 2;
  memcpy(&fibres::all[threadIdx.x].offers[slot], &value, sizeof value);
  __syncwarp();
  memcpy(&value, &fibres::all[threadIdx.x ^ distance].offers[slot], sizeof value);
  return value;
}

// One fibre runs at a time.
template <class T> static T atomicAdd(T *sum, T term) { return (*sum += term) - term; }
template <class T> static void atomicMax(T *most, T value) { *most = value > *most ? value : *most; }

template <class To, class From> static To reinterpreted(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
static long long __double_as_longlong(double value) { return reinterpreted<long long>(value); }
static double __longlong_as_double(long long bits) { return reinterpreted<double>(bits); }
static unsigned __float_as_uint(float value) { return reinterpreted<unsigned>(value); }
static float __uint_as_float(unsigned bits) { return reinterpreted<float>(bits); }
static long long __mul64hi(long long one, long long other) { return (__int128)one * other >> 64; }
