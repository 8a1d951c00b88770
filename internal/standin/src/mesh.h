// The stand-in NCCL's network: a socket between every two ranks of a communicator.
#pragma once

#include <nccl.h>

#include <deque>

#include "standin.h"

namespace standin {

// Thrown when a communicator fails. The text is what NCCL would warn.
struct Failure {
  ncclResult_t result;
  std::string text;
};

// What the two ends of a message must agree on.
struct Header {
  char function[24];
  size_t count;
  int type, op, root, unused;
};

struct Message {
  Header header;
  char *bytes;
  size_t size;
  size_t moved = 0;  // of the header, then of the bytes
  Header arrived = {};
};

// What a rank tells each other rank first.
struct Hello {
  int rank, size, gpu;
  char host[128];
  char adapters[256];  // NCCL_IB_HCA
  int nvlink_domain;   // 0 if NCCL uses none between hosts
  double network;      // the bytes a second that its host's adapters carry
};

class Mesh {
 public:
  // The name is the communicator's id.
  Mesh(const std::string &name, const Hello &own);
  ~Mesh();

  // Returns true once every rank is connected.
  bool connect();

  // The bus bandwidth of the imitated hardware, in bytes a second.
  double bandwidth() const;

  void send(int peer, const Message &message) { peers[peer].out.push_back(message); }
  void receive(int peer, const Message &message) { peers[peer].in.push_back(message); }
  // Moves what it can, and returns true once every message is through.
  bool pump();

 private:
  struct Peer {
    int socket = -1;
    bool greeted = false;
    bool cut = false;  // the network carries nothing between its host and this one
    Hello hello;
    std::deque<Message> out, in;
  };

  void greet(int socket);
  bool hear(int socket);
  bool move(int peer, bool sending);

  std::string name;
  Hello own;
  int listener;
  std::vector<int> unidentified;  // connected, but not yet heard from
  std::vector<bool> dialled;
  std::vector<Peer> peers;
};

// Writes the reduction of the parts, each of count elements, to the first of them.
void reduce(const std::vector<char *> &parts, size_t count, ncclDataType_t type, ncclRedOp_t op);
size_t type_size(ncclDataType_t type);

}  // namespace standin
