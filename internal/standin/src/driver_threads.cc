// The stand-in driver's threads. A warp runs as far as it can before the next one
// starts, and the last goes first, so a kernel that lacks a barrier or counts on
// the order of its threads goes wrong.

// The fortified longjmp refuses to change stacks, and swapcontext makes a system call each time.
#undef _FORTIFY_SOURCE

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "driver.h"
#include "threads.h"

Dim gridDim, blockDim, blockIdx, threadIdx;

namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = 64 << 10;

enum State { kReady, kShuffling, kAtBarrier, kDone };

struct Thread {
  std::unique_ptr<char[]> stack;
  jmp_buf resume;
  State state;
  unsigned mask, distance;  // of its shuffle
  uint64_t given, taken;
};

Thread threads[1024], *current;
jmp_buf scheduler;
const std::function<void()> *work;
std::optional<standin::Fault> fault;

[[gnu::noinline]] void pause(State state) {
  current->state = state;
  if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void thread_main() {
  for (;;) {
    try {
      (*work)();
    } catch (standin::Fault thrown) {
      fault = thrown;
    }
    pause(kDone);
  }
}

[[gnu::noinline]] void resume(unsigned index) {
  current = &threads[index];
  threadIdx = {index % blockDim.x, index / blockDim.x};
  if (_setjmp(scheduler)) return;
  if (current->stack) _longjmp(current->resume, 1);
  static ucontext_t start;
  getcontext(&start);
  current->stack.reset(new char[kStackBytes]);
  start.uc_stack = {current->stack.get(), 0, kStackBytes};
  makecontext(&start, thread_main, 0);
  setcontext(&start);
}

// Completes the shuffles that all their lanes have reached, and reports whether there were any.
bool exchange(Thread *warp, unsigned lanes) {
  bool any = false, stuck = false;
  for (unsigned lane = 0; lane < lanes; lane++) {
    if (warp[lane].state != kShuffling) continue;
    unsigned mask = warp[lane].mask, arrived = 0;
    for (unsigned rest = mask; rest; rest &= rest - 1) {
      unsigned other = __builtin_ctz(rest);
      if (other < lanes && warp[other].state == kShuffling && warp[other].mask == mask) arrived |= 1u << other;
    }
    stuck |= arrived != mask;
    for (unsigned rest = arrived == mask ? mask : 0; rest; rest &= rest - 1) {
      Thread &t = warp[__builtin_ctz(rest)];
      t.taken = warp[(&t - warp) ^ t.distance].given;
      t.state = kReady;
      any = true;
    }
  }
  if (stuck && !any) standin::misuse("a shuffle waits for a lane that never comes");
  return any;
}

void run_warp(unsigned first, unsigned lanes) {
  do {
    for (unsigned index = first + lanes; index-- > first;) {
      if (threads[index].state == kReady) resume(index);
      if (!fault) continue;
      for (Thread &t : threads) t.stack.reset();  // the others never finish
      throw *std::exchange(fault, std::nullopt);
    }
  } while (exchange(&threads[first], lanes));
}

}  // namespace

void standin::run_block(const std::function<void()> &body) {
  work = &body;
  const unsigned count = blockDim.x * blockDim.y;
  for (unsigned waiting = count; waiting > 0;) {
    for (unsigned index = 0; index < count; index++) threads[index].state = kReady;
    for (unsigned warp = (count + kWarp - 1) / kWarp; warp--;) run_warp(warp * kWarp, std::min(count - warp * kWarp, kWarp));
    waiting = std::count_if(threads, threads + count, [](const Thread &t) { return t.state == kAtBarrier; });
    if (waiting != 0 && waiting != count) misuse("only some of a block's threads reached a barrier");
  }
}

uint64_t standin::shuffle(unsigned mask, uint64_t bits, unsigned distance) {
  unsigned lane = (current - threads) % kWarp;
  if (distance >= kWarp || !(mask >> lane & 1) || !(mask >> (lane ^ distance) & 1)) misuse("a shuffle's mask leaves out a lane that it uses");
  current->mask = mask;
  current->distance = distance;
  current->given = bits;
  pause(kShuffling);
  return current->taken;
}

void __syncthreads() { pause(kAtBarrier); }
