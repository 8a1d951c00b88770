// A communicator of the stand-in NCCL.
#pragma once

#include <memory>

#include "mesh.h"

// It is never freed, so that a use after its end is caught.
struct ncclComm {
  int rank, size, gpu;
  std::unique_ptr<standin::Mesh> mesh;  // null once it has ended
  ncclResult_t error = ncclSuccess;
  // The rest of the latest call. It runs when the state is polled, and again until it returns true.
  standin::Work in_progress;
  bool polled = false;
  int unfinished = 0;  // groups on a stream
  bool finalized = false, connected = false;
  std::vector<std::vector<char>> scratch;

  ncclResult_t begin(standin::Work rest) {
    in_progress = std::move(rest), polled = false;
    return ncclInProgress;
  }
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
