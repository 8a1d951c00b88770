// The stand-in NCCL's communicators and log. It calls itself 2.18.0, the oldest
// version that Ringside supports, and has no function from after that.
#include <pthread.h>
#include <strings.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <set>

#include "comm.h"

using namespace standin;

namespace {

constexpr int kHang = 15;  // as an injected result

std::string last_error;
std::set<std::string> unused_ids;  // made by this process

bool logs(const char *level) { return !strcasecmp(env("NCCL_DEBUG").c_str(), level); }

void log_line(const char *before, const char *level, const std::string &text) {
  static FILE *file = getenv("NCCL_DEBUG_FILE") ? fopen(getenv("NCCL_DEBUG_FILE"), "w") : stdout;
  if (!file) misuse("NCCL_DEBUG_FILE cannot be opened");
  fprintf(file, "%sstand-in:%d:%d [0] NCCL %s %s\n", before, getpid(), gettid(), level, text.c_str());
  fflush(file);
}

void need_alive(ncclComm_t comm) {
  if (!comm || !comm->mesh) misuse("a communicator was used after its end");
  if (comm->blocked) misuse("a communicator was used while another thread was in a call on it");
}

// The search for rings runs on the caller's thread, and on large NVLink domains takes this much of its stack.
void need_stack() {
  pthread_attr_t attributes;
  size_t size = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_destroy(&attributes);
  if (size < size_t(4) << 20) misuse("NCCL was called on a thread with " + std::to_string(size >> 10) + " KiB of stack");
}

// The host's adapters are mlx5_0 and up. NCCL spreads data evenly over those that NCCL_IB_HCA
// admits, so the slowest sets the pace. A tree loads each only by half.
double network_bytes_per_second() {
  const double full = 50e9;
  const std::string admitted = "," + env("NCCL_IB_HCA").erase(0, 1) + ",";
  double count = 0, slowest = 1;
  for (int i = 0; i < hardware("*", "adapters", 1); i++) {
    std::string name = "mlx5_" + std::to_string(i);
    if (admitted != ",," && admitted.find("," + name + ":1,") == admitted.npos) continue;
    count++;
    slowest = std::min(slowest, hardware(name, "speed", 1));
  }
  return count * full * (strcasecmp(env("NCCL_ALGO").c_str(), "ring") ? std::min(slowest, 0.5) : slowest);
}

}  // namespace

void standin::info(const std::string &text) {
  if (logs("INFO")) log_line("", "INFO", text);
}

ncclResult_t standin::warn(const Failure &failure) {
  if (logs("INFO") || logs("WARN")) log_line("\n", "WARN", failure.text);
  last_error = failure.text;
  return failure.result;
}

Failure standin::injected_failure(const char *function) {
  return {ncclResult_t(injected(function)), env("RINGSIDE_STANDIN_WARNING", "injected failure")};
}

ncclResult_t standin::usable(ncclComm_t comm) {
  need_alive(comm);
  if (comm->gpu != current_gpu()) misuse("NCCL was called on a thread without the communicator's context");
  if (comm->in_progress) misuse("a communicator was used while its last call was in progress");
  if (comm->finalized) misuse("a communicator was used after it was finalized");
  return comm->error;
}

ncclResult_t ncclComm::finish(const char *function, Work rest) {
  if (Failure failure = injected_failure(function); int(failure.result) == kHang) {
    rest = [] {
      usleep(1000);
      return false;
    };
  } else if (failure.result) {
    rest = [failure]() -> bool { throw failure; };
  }
  if (env("NCCL_COMM_BLOCKING") == "0") {
    in_progress = std::move(rest);
    polled = false;
    return ncclInProgress;
  }
  blocked = true;
  try {
    while (!rest()) {
      mutex().unlock();
      usleep(100);
      mutex().lock();
    }
  } catch (const Failure &failure) {
    error = warn(failure);
  }
  blocked = false;
  return error;
}

ncclResult_t ncclGetVersion(int *version) {
  *version = atoi(env("RINGSIDE_STANDIN_NCCL_VERSION", "21800").c_str());
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  static const char *names[] = {"no error", "unhandled cuda error", "unhandled system error", "internal error",
                                "invalid argument", "invalid usage", "remote error", "in progress"};
  return result <= ncclInProgress ? names[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t) { return last_error.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  Lock lock(mutex());
  if (Failure failure = injected_failure(__func__); failure.result) return warn(failure);
  std::random_device random;
  snprintf(id->internal, sizeof id->internal, "ringside-stand-in-%08x%08x", random(), random());
  unused_ids.insert(id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *slot, int size, ncclUniqueId id, int rank) {
  Lock lock(mutex());
  if (current_gpu() < 0) misuse("NCCL was called on a thread with no context");
  if (rank < 0 || rank >= size) return warn({ncclInvalidArgument, "Invalid rank requested"});
  if (rank == 0 && !unused_ids.erase(id.internal)) misuse("an id was used twice, or was not made by the group's first rank");

  need_stack();

  Hello hello = {rank, size, current_gpu(), {}, {}, 0, network_bytes_per_second()};
  if (env("NCCL_MNNVL_ENABLE") != "0") hello.nvlink_domain = hardware(hello.gpu, "nvlink_domain");
  snprintf(hello.adapters, sizeof hello.adapters, "%s", env("NCCL_IB_HCA").c_str());
  snprintf(hello.host, sizeof hello.host, "%s", env("NCCL_HOSTID").c_str());
  ncclComm_t comm = new ncclComm;
  *slot = comm;
  comm->rank = rank;
  comm->size = size;
  comm->gpu = hello.gpu;
  comm->mesh = std::make_unique<Mesh>(id.internal, hello);
  info("NCCL version 2.18.0+stand-in");
  info("Using network " + env("NCCL_NET", "stand-in"));
  return comm->finish(__func__, [=] {
    *slot = comm;  // a write long after the call has returned, as NCCL may make
    return comm->mesh->connect();
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
  Lock lock(mutex());
  need_alive(comm);
  try {
    // The first poll never finds a call done.
    if (comm->in_progress && !comm->error && comm->polled && comm->in_progress()) comm->in_progress = nullptr;
  } catch (const Failure &failure) {
    comm->error = warn(failure);
  }
  comm->polled = true;
  *state = comm->error ? comm->error : comm->in_progress ? ncclInProgress : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  Lock lock(mutex());
  if (ncclResult_t error = usable(comm)) return error;
  if (comm->unfinished) misuse("a communicator was finalized with work that nobody waited for");
  comm->finalized = true;
  info("at most " + std::to_string(comm->deepest) + " operations were queued at once");
  return comm->finish(__func__, [] { return true; });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  Lock lock(mutex());
  need_alive(comm);
  if (!comm->finalized || comm->in_progress) misuse("a communicator was destroyed before it was finalized");
  comm->mesh.reset();
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  Lock lock(mutex());
  need_alive(comm);
  comm->mesh.reset();
  return ncclSuccess;
}
