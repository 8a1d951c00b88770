#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "mesh.h"

namespace standin {
namespace {

int new_socket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

// Binds or connects to a rank's address. It is abstract, so it leaves no file.
bool reach(int (*how)(int, const sockaddr *, socklen_t), int socket, const std::string &name, int rank) {
  sockaddr_un address = {AF_UNIX, {}};
  snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s.%d", name.c_str(), rank);
  return how(socket, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0;
}

Failure lost() { return {ncclRemoteError, "Connection closed by remote peer"}; }

}  // namespace

Mesh::Mesh(const std::string &name, const Hello &own)
    : name(name), own(own), listener(new_socket()), dialled(own.rank), peers(own.size) {
  if (!reach(bind, listener, name, own.rank) || listen(listener, SOMAXCONN)) misuse("two processes joined as one rank");
  peers[own.rank].greeted = true;
  peers[own.rank].hello = own;
}

Mesh::~Mesh() {
  close(listener);
  for (int socket : unidentified) close(socket);
  for (Peer &peer : peers) close(peer.socket);
}

void Mesh::greet(int socket) {
  unidentified.push_back(socket);
  if (::send(socket, &own, sizeof own, MSG_NOSIGNAL) != sizeof own) throw lost();
}

bool Mesh::hear(int socket) {
  Hello other;
  ssize_t got = recv(socket, &other, sizeof other, 0);
  if (got < 0 && errno == EAGAIN) return false;
  if (got != sizeof other) throw lost();
  if (other.size != own.size) throw Failure{ncclInvalidUsage, "Bootstrap Root : mismatch in rank count"};
  if (other.gpu == own.gpu && !strcmp(other.host, own.host))
    throw Failure{ncclInvalidUsage, "Duplicate GPU detected : rank " + std::to_string(own.rank) + " and rank " +
                                        std::to_string(other.rank) + " both on CUDA device " + std::to_string(own.gpu)};
  if (!strcmp(other.host, own.host) && strcmp(other.adapters, own.adapters))
    throw Failure{ncclInternalError, "Error : ring 0 does not loop back to start (1 != 0)"};
  peers[other.rank].socket = socket;
  peers[other.rank].hello = other;
  peers[other.rank].cut = hardware(other.host, "cut");
  peers[other.rank].greeted = true;
  return true;
}

bool Mesh::connect() {
  for (int rank = 0; rank < own.rank; rank++) {
    if (dialled[rank]) continue;
    int socket = new_socket();
    dialled[rank] = reach(::connect, socket, name, rank);
    if (dialled[rank]) greet(socket);
    else close(socket);
  }
  for (int socket; (socket = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) greet(socket);
  for (size_t i = unidentified.size(); i--;)
    if (hear(unidentified[i])) unidentified.erase(unidentified.begin() + i);
  if (std::all_of(peers.begin(), peers.end(), [](Peer &p) { return p.greeted; })) return true;
  usleep(1000);  // tests have more ranks than cores
  return false;
}

double Mesh::bandwidth() const {
  const double nvlink = 600e9;
  bool one_host = true, one_domain = own.nvlink_domain;
  double network = own.network;
  for (const Peer &peer : peers) {
    one_host &= !strcmp(peer.hello.host, own.host);
    one_domain &= peer.hello.nvlink_domain == own.nvlink_domain;
    network = peer.cut ? 0 : std::min(network, peer.hello.network);
  }
  if (one_host) return nvlink;
  if (one_domain) return nvlink * hardware("*", "nvlink_speed", 1);
  if (network == 0) throw Failure{ncclRemoteError, "NET/IB: Got completion from peer 10.0.0.2<4711> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129"};
  return network;
}

// Moves a peer's messages in one direction until the socket would block, and returns true if none are left.
bool Mesh::move(int peer, bool sending) {
  std::deque<Message> &queue = sending ? peers[peer].out : peers[peer].in;
  while (!queue.empty()) {
    Message &m = queue.front();
    bool in_header = m.moved < sizeof(Header);
    char *at = in_header ? reinterpret_cast<char *>(sending ? &m.header : &m.arrived) + m.moved : m.bytes + (m.moved - sizeof(Header));
    size_t left = sizeof(Header) + (in_header ? 0 : m.size) - m.moved;
    ssize_t n = sending ? ::send(peers[peer].socket, at, left, MSG_NOSIGNAL) : recv(peers[peer].socket, at, left, 0);
    if (n < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (n <= 0) throw lost();
    m.moved += n;
    if (!sending && m.moved == sizeof(Header) && memcmp(&m.header, &m.arrived, sizeof(Header)))
      misuse(std::string("ranks disagree: this one called ") + m.header.function + " on " + std::to_string(m.header.count) +
             " elements, and another " + m.arrived.function + " on " + std::to_string(m.arrived.count));
    if (m.moved == sizeof(Header) + m.size) queue.pop_front();
  }
  return true;
}

bool Mesh::pump() {
  Peer &self = peers[own.rank];
  while (!self.out.empty() || !self.in.empty()) {
    if (self.out.empty() || self.in.empty() || self.out[0].size != self.in[0].size) misuse("a rank's message to itself has no match in its group");
    memmove(self.in[0].bytes, self.out[0].bytes, self.in[0].size);
    self.out.pop_front();
    self.in.pop_front();
  }
  for (;;) {
    std::vector<pollfd> waiting;
    for (int peer = 0; peer < own.size; peer++) {
      short events = (move(peer, true) ? 0 : POLLOUT) | (move(peer, false) ? 0 : POLLIN);
      if (events) waiting.push_back({peers[peer].socket, events, 0});
    }
    if (waiting.empty()) return true;
    if (poll(waiting.data(), waiting.size(), 2) <= 0) return false;
  }
}

}  // namespace standin
