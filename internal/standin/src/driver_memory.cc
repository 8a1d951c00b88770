// The stand-in driver's memory. A device address lies in a range that faults
// when the host touches it; the bytes are kept elsewhere.
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "driver.h"

namespace {

using Ranges = std::map<uintptr_t, standin::Span>;  // by first address

constexpr std::align_val_t kAlignment{256};  // as a GPU's

Ranges allocations, pinned;
std::map<uintptr_t, int> owners;  // the GPU of each allocation
std::map<int, size_t> allocated;  // by GPU

// The allocations that hold a GPU's bad cell, and that byte of each. Its lowest bit is always 1.
std::map<uintptr_t, char *> bad_cells;

constexpr int kHost = -1;

standin::Span find(const Ranges &ranges, uintptr_t address) {
  auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return {};
  auto [first, span] = *--after;
  size_t offset = address - first;
  return offset < span.size ? standin::Span{span.bytes + offset, span.size - offset} : standin::Span{};
}

int owner(CUdeviceptr address) { return find(allocations, address).bytes ? std::prev(owners.upper_bound(address))->second : kHost; }

bool on_device(CUdeviceptr address, size_t size) {
  return size == 0 || (find(allocations, address).size >= size && owner(address) == standin::current_gpu());
}

double host_bytes_per_second(int gpu) { return 3e9 * standin::pcie_width(gpu); }

// Without peer access, a copy between GPUs goes through the host.
double bytes_per_second(int from, int to) {
  if (from == kHost || to == kHost) return host_bytes_per_second(std::max(from, to));
  if (!standin::has_peer_access(from, to)) return std::min(host_bytes_per_second(from), host_bytes_per_second(to)) / 2;
  auto nvlink = [](int gpu) { return 20e9 * standin::nvlinks_up(gpu) * standin::hardware(gpu, "nvlink_speed", 1); };
  return std::min(nvlink(from), nvlink(to));
}

void need_pinned(const void *host, size_t size) {
  if (find(pinned, uintptr_t(host)).size < size) standin::misuse("an asynchronous copy used host memory that is not pinned");
}

void need_idle(const char *what) {
  if (standin::busy()) standin::misuse(std::string(what) + " would wait, with no deadline, for work that is still queued");
}

CUresult later(CUstream stream, std::function<void()> action) {
  standin::enqueue(stream, [action] {
    action();
    return true;
  });
  return CUDA_SUCCESS;
}

}  // namespace

standin::Span standin::locate(CUdeviceptr address) { return find(allocations, address); }

char *standin::resolve(CUdeviceptr address, size_t size) {
  if (!on_device(address, size)) throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS};
  return locate(address).bytes;
}

void standin::spoil_bad_cells() {
  for (auto [allocation, cell] : bad_cells) *cell |= 1;
}

using standin::resolve;

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  ENTER;
  *total = standin::memory_bytes(standin::current_gpu());
  *free = *total - allocated[standin::current_gpu()];
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  ENTER;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  const int gpu = standin::current_gpu();
  if (size > standin::memory_bytes(gpu) - allocated[gpu]) return CUDA_ERROR_OUT_OF_MEMORY;
  // The range is never unmapped, so no later allocation makes a stale address valid.
  void *range = mmap(nullptr, size + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  char *bytes = new (kAlignment) char[size];
  memset(bytes, 0xff, size);  // NaN in every float type
  *address = CUdeviceptr(range);
  allocations[*address] = {bytes, size};
  owners[*address] = gpu;
  // Allocations lie one after another in the GPU's memory.
  const double cell = standin::hardware(gpu, "bad_cell", -1) - allocated[gpu];
  if (cell >= 0 && cell < size) bad_cells[*address] = bytes + size_t(cell);
  allocated[gpu] += size;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER;
  need_idle("cuMemFree");
  auto found = allocations.extract(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  allocated[owners.extract(address).mapped()] -= found.mapped().size;
  bad_cells.erase(address);
  operator delete[](found.mapped().bytes, kAlignment);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned) {
  ENTER;
  char *bytes = new char[size];
  *host = bytes;
  pinned[uintptr_t(bytes)] = {bytes, size};
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *host) {
  ENTER;
  need_idle("cuMemFreeHost");
  if (!pinned.erase(uintptr_t(host))) return CUDA_ERROR_INVALID_VALUE;
  delete[] static_cast<char *>(host);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  ENTER;
  need_pinned(from, size);
  if (!on_device(to, size)) return CUDA_ERROR_INVALID_VALUE;
  return later(stream, [=] { memcpy(resolve(to, size), from, size); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER;
  need_pinned(to, size);
  if (!on_device(from, size)) return CUDA_ERROR_INVALID_VALUE;
  return later(stream, [=] { memcpy(to, resolve(from, size), size); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER;
  if (!on_device(to, size) || !on_device(from, size)) return CUDA_ERROR_INVALID_VALUE;
  if (to < from + size && from < to + size) standin::misuse("the ranges of a copy overlap");
  return later(stream, [=] { memcpy(resolve(to, size), resolve(from, size), size); });
}

// Each address may be a GPU's or pinned memory's.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER;
  auto bytes = [size](CUdeviceptr address) {
    if (standin::locate(address).size >= size) return standin::locate(address).bytes;
    need_pinned(reinterpret_cast<void *>(address), size);
    return reinterpret_cast<char *>(address);
  };
  return later(stream, [=] {
    memcpy(bytes(to), bytes(from), size);
    if (owner(to) != kHost && standin::hardware(owner(to), "copy_fault")) bytes(to)[size / 2] ^= 4;
    standin::spend(size / bytes_per_second(owner(from), owner(to)));
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  ENTER;
  if (!on_device(to, size)) return CUDA_ERROR_INVALID_VALUE;
  return later(stream, [=] { memset(resolve(to, size), value, size); });
}
