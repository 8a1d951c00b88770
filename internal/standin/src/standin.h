// What the stand-in libraries share. The driver defines the functions declared here.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "hardware.h"

namespace standin {

constexpr const char *kDeviceName = "Stand-in GPU (test only, not hardware)";

// Ends the process for a misuse that a real GPU would let pass, or punish only now and then.
[[noreturn]] inline void misuse(const std::string &what) {
  fprintf(stderr, "stand-in: misuse: %s\n", what.c_str());
  _Exit(99);
}

// One lock covers the driver's state, and NCCL's.
using Lock = std::lock_guard<std::recursive_mutex>;
std::recursive_mutex &mutex();

// Counts a call, and returns the error that RINGSIDE_STANDIN_FAIL gives it, or 0.
int injected(const char *function);

// The host's number for the GPU whose context the calling thread has, or -1.
int current_gpu();

// Thrown by work on a stream. It poisons the context, as a kernel's fault does.
struct Fault {
  CUresult error;
};

// Where the bytes at a device address really are, and how many follow them in their allocation.
struct Span {
  char *bytes;
  size_t size;
};
Span locate(CUdeviceptr address);
// As locate, but it throws unless size bytes are there.
char *resolve(CUdeviceptr address, size_t size);

// Work is called when its stream is polled, and again until it returns true.
using Work = std::function<bool()>;
void enqueue(CUstream stream, Work work);

// Work says how long it would take on the imitated hardware. Events measure that, and never the host's own time.
void spend(double seconds);

// Whether any stream has work that has not run.
bool busy();

}  // namespace standin
