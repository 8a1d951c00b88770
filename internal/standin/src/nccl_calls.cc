// The stand-in NCCL's collectives. Each rank sends its part straight to all who need it.
#include <cstring>
#include <optional>

#include "comm.h"

using namespace standin;

namespace {

constexpr int kEveryone = -1, kNobody = -2;

// A call, as the messages that one rank sends and receives. Each is one block of count elements.
struct Call {
  Header header;
  const void *send;
  int to;            // a rank, kEveryone or kNobody
  bool send_blocks;  // each rank is sent its own block, not all the same
  void *recv;
  int from;
  bool reduces;  // the blocks from everyone are combined, not laid side by side

  size_t block() const { return header.count * type_size(ncclDataType_t(header.type)); }
  size_t send_size(int ranks) const { return to == kNobody ? 0 : block() * (send_blocks ? ranks : 1); }
  size_t recv_size(int ranks) const { return from == kNobody ? 0 : block() * (from == kEveryone && !reduces ? ranks : 1); }
};

// The calls between ncclGroupStart and ncclGroupEnd, as work on their stream.
struct Group {
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
  std::optional<Failure> failure;        // injected
  std::vector<std::vector<char *>> parts;  // what each call has received; empty until the group runs

  // Blocks arrive in scratch memory, since a call in place is still sending from where they belong.
  void post() {
    size_t used = 0;
    for (const Call &call : calls) {
      char *send = resolve(CUdeviceptr(call.send), call.send_size(comm->size));
      parts.emplace_back();
      for (int peer = 0; peer < comm->size; peer++) {
        if (call.to == kEveryone || call.to == peer)
          comm->mesh->send(peer, {call.header, send + (call.send_blocks ? peer * call.block() : 0), call.block()});
        if (call.from != kEveryone && call.from != peer) continue;
        if (used == comm->scratch.size()) comm->scratch.emplace_back();
        std::vector<char> &scratch = comm->scratch[used++];
        if (scratch.size() < call.block()) scratch.resize(call.block());
        parts.back().push_back(scratch.data());
        comm->mesh->receive(peer, {call.header, scratch.data(), call.block()});
      }
    }
  }

  void deliver(const Call &call, std::vector<char *> &blocks) {
    if (blocks.empty()) return;
    if (call.reduces) {
      reduce(blocks, call.header.count, ncclDataType_t(call.header.type), ncclRedOp_t(call.header.op));
      blocks.resize(1);
      static const bool damage = env("RINGSIDE_STANDIN_DAMAGE") == "1";
      if (damage && call.header.type == ncclFloat32) *reinterpret_cast<float *>(blocks[0]) += 0.25f;
    }
    char *recv = resolve(CUdeviceptr(call.recv), call.recv_size(comm->size));
    for (size_t i = 0; i < blocks.size(); i++) memcpy(recv + i * call.block(), blocks[i], call.block());
  }

  // After a failure the work stays on its stream, as a kernel would, until an abort.
  bool operator()() try {
    if (!comm->mesh) return true;
    if (comm->error) return false;
    if (failure) throw *failure;
    if (parts.empty()) post();
    if (!comm->mesh->pump()) return false;
    for (size_t i = 0; i < calls.size(); i++) deliver(calls[i], parts[i]);
    for (const Call &call : calls) spend(call.block() * 2.0 * (comm->size - 1) / comm->size / comm->mesh->bandwidth());
    comm->unfinished--;
    return true;
  } catch (const Failure &failure) {
    comm->error = warn(failure);
    return false;
  }
};

thread_local std::optional<Group> group;

// Buffers may overlap only as NCCL defines "in place": the smaller is this rank's block of the larger.
void check_overlap(const Call &call, ncclComm_t comm) {
  uintptr_t send = uintptr_t(call.send), recv = uintptr_t(call.recv);
  size_t send_size = call.send_size(comm->size), recv_size = call.recv_size(comm->size), own = comm->rank * call.block();
  if (!send_size || !recv_size || send + send_size <= recv || recv + recv_size <= send) return;
  if (send + (send_size > recv_size ? own : 0) != recv + (recv_size > send_size ? own : 0))
    misuse(std::string("the buffers of ") + call.header.function + " overlap, and are not in place");
}

ncclResult_t add(const char *function, size_t count, ncclDataType_t type, int op, int root, Call call, ncclComm_t comm, cudaStream_t stream) {
  Lock lock(mutex());
  if (ncclResult_t error = usable(comm)) return error;
  if (!group) misuse("calls outside a group have no stand-in");
  if (group->comm && (group->comm != comm || group->stream != stream)) misuse("one group used two communicators or streams");
  if (op < 0 || op > ncclAvg || root < 0 || root >= comm->size) return warn({ncclInvalidArgument, "invalid reduction or rank"});
  bool is_message = !strcmp(function, "ncclSend") || !strcmp(function, "ncclRecv");
  call.header = {{}, count, type, op, is_message ? 0 : root, 0};
  snprintf(call.header.function, sizeof call.header.function, "%s", is_message ? "ncclSend or ncclRecv" : function);
  check_overlap(call, comm);
  if (Failure failure = injected_failure(function); failure.result) group->failure = failure;
  group->comm = comm;
  group->stream = stream;
  group->calls.push_back(call);
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGroupStart() {
  if (group) misuse("nested groups have no stand-in");
  group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  Lock lock(mutex());
  if (!group) return warn({ncclInvalidUsage, "ncclGroupEnd: not in a group call."});
  Group ended = std::move(*group);
  group.reset();
  ncclComm_t comm = ended.comm;
  if (!comm) return ncclSuccess;
  if (comm->size > 1 && !comm->connected)
    info("Channel 00/0 : 0[0] -> 1[0] [send] via NET/stand-in/0" + std::string(env("NCCL_NET_GDR_LEVEL") == "SYS" ? "/GDRDMA" : ""));
  comm->connected = true;
  return comm->finish(__func__, [comm, ended] {
    comm->unfinished++;
    comm->deepest = std::max(comm->deepest, comm->unfinished);
    enqueue(ended.stream, ended);
    return true;
  });
}

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, count, type, op, 0, {{}, send, kEveryone, false, recv, kEveryone, true}, comm, stream);
}

ncclResult_t ncclReduce(const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, count, type, op, root, {{}, send, root, false, recv, comm->rank == root ? kEveryone : kNobody, true}, comm, stream);
}

ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, count, type, 0, root, {{}, send, comm->rank == root ? kEveryone : kNobody, false, recv, root, false}, comm, stream);
}

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, count, type, 0, 0, {{}, send, kEveryone, false, recv, kEveryone, false}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, count, type, op, 0, {{}, send, kEveryone, true, recv, kEveryone, true}, comm, stream);
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, count, type, 0, peer, {{}, send, peer, false, nullptr, kNobody, false}, comm, stream);
}

ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return add(__func__, count, type, 0, peer, {{}, nullptr, kNobody, false, recv, peer, false}, comm, stream);
}
