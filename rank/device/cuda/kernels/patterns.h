// The kernels that test memory, of device.GPU. An item is a run of count's words.
#pragma once

#include "kernel.h"

// Both steps can be undone, so no two words are alike, and a write that lands at the wrong address shows.
DEVICE uint64_t pattern_word(uint64_t number, uint64_t flip) {
  uint64_t word = number * 0x9e3779b97f4a7c15ull;
  return word ^ word >> 29 ^ flip;
}

KERNEL(fill_pattern, Array<uint64_t> x, int64_t count, int64_t run, uint64_t start, uint64_t flip) {
  EACH(i) LANES(j, least(run, count - i * run)) x[i * run + j] = pattern_word(start + i * run + j, flip);
}

// damage is a device.Damage.
KERNEL(check_pattern, Array<unsigned long long> damage, Array<uint64_t> x, int64_t count, int64_t run, uint64_t start, uint64_t flip) {
  EACH(i) LANES(j, least(run, count - i * run)) {
    unsigned long long number = start + i * run + j, bits = x[i * run + j] ^ pattern_word(number, flip);
    if (bits == 0) continue;
    atomicAdd(&damage[0], 1ull);
    atomicMax(&damage[1], number);
    atomicOr(&damage[2], bits);
  }
}
