// A communicator of the stand-in NCCL.
#pragma once

#include <memory>

#include "mesh.h"

// It is never freed, so that a use after its end is caught.
struct ncclComm {
  int rank, size, gpu;
  std::unique_ptr<standin::Mesh> mesh;  // null once it has ended
  ncclResult_t error = ncclSuccess;
  // With NCCL_COMM_BLOCKING=0, the rest of the latest call. It runs when the state is polled.
  standin::Work in_progress;
  bool polled = false;
  bool blocked = false;             // a thread is inside a call
  int unfinished = 0, deepest = 0;  // groups on a stream, now and at most
  bool finalized = false, connected = false;
  std::vector<std::vector<char>> scratch;

  // Ends a call, whose rest runs again and again until it returns true. The caller holds the lock once.
  ncclResult_t finish(const char *function, standin::Work rest);
};

namespace standin {

// Checks that a communicator can take a new call from this thread.
ncclResult_t usable(ncclComm_t comm);
// Warns as NCCL does, and returns the failure's result.
ncclResult_t warn(const Failure &failure);
void info(const std::string &text);
// The failure that RINGSIDE_STANDIN_FAIL and RINGSIDE_STANDIN_WARNING give this call, if any.
Failure injected_failure(const char *function);

}  // namespace standin
