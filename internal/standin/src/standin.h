// What the stand-in libraries share. The driver defines the functions declared here.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace standin {

constexpr const char *kDeviceName = "Stand-in GPU (test only, not hardware)";
constexpr size_t kDeviceBytes = size_t(2) << 30;

// Ends the process for a misuse that a real GPU would let pass, or punish only now and then.
[[noreturn]] inline void misuse(const std::string &what) {
  fprintf(stderr, "stand-in: misuse: %s\n", what.c_str());
  _Exit(99);
}

inline std::string env(const char *name, const char *otherwise = "") {
  const char *value = getenv(name);
  return value ? value : otherwise;
}

// The host's GPUs are numbered from 0. CUDA_VISIBLE_DEVICES may name one by number or UUID.
inline int gpu_count() { return atoi(env("RINGSIDE_STANDIN_GPUS", "1").c_str()); }
inline int gpu_bus(int gpu) { return 0x10 + gpu; }
inline std::string gpu_uuid(int gpu) {
  char text[64];
  snprintf(text, sizeof text, "GPU-57a2d120-0000-0000-0000-%012x", gpu);
  return text;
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

// Whether any stream has work that has not run.
bool busy();

}  // namespace standin
