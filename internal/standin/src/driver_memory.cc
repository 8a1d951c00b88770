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
size_t allocated;

standin::Span find(const Ranges &ranges, uintptr_t address) {
  auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return {};
  auto [first, span] = *--after;
  size_t offset = address - first;
  return offset < span.size ? standin::Span{span.bytes + offset, span.size - offset} : standin::Span{};
}

bool on_device(CUdeviceptr address, size_t size) { return find(allocations, address).size >= size; }

void need_pinned(const void *host, size_t size) {
  if (find(pinned, uintptr_t(host)).size < size) standin::misuse("an asynchronous copy used host memory that is not pinned");
}

void need_idle(const char *what) {
  if (standin::busy()) standin::misuse(std::string(what) + " would wait, with no deadline, for work that is still queued");
}

CUresult later(CUstream stream, std::function<void()> action) {
  standin::enqueue(stream, [action] { return action(), true; });
  return CUDA_SUCCESS;
}

}  // namespace

standin::Span standin::locate(CUdeviceptr address) { return find(allocations, address); }

char *standin::resolve(CUdeviceptr address, size_t size) {
  if (!on_device(address, size)) throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS};
  return locate(address).bytes;
}

using standin::resolve;

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  ENTER;
  *total = standin::kDeviceBytes;
  *free = *total - allocated;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  ENTER;
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (size > standin::kDeviceBytes - allocated) return CUDA_ERROR_OUT_OF_MEMORY;
  // The range is never unmapped, so no later allocation makes a stale address valid.
  void *range = mmap(nullptr, size + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  char *bytes = new (kAlignment) char[size];
  memset(bytes, 0xff, size);  // NaN in every float type
  allocations[*address = CUdeviceptr(range)] = {bytes, size};
  allocated += size;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER;
  need_idle("cuMemFree");
  auto found = allocations.extract(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  allocated -= found.mapped().size;
  operator delete[](found.mapped().bytes, kAlignment);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned) {
  ENTER;
  char *bytes = new char[size];
  pinned[uintptr_t(*host = bytes)] = {bytes, size};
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

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  ENTER;
  if (!on_device(to, size)) return CUDA_ERROR_INVALID_VALUE;
  return later(stream, [=] { memset(resolve(to, size), value, size); });
}
