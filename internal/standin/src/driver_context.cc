// The stand-in driver's devices and contexts. A process opens a GPU through its primary context.
#include <cstring>
#include <map>
#include <set>
#include <sstream>

#include "driver.h"

struct CUctx_st {
  int device = -1, references = 0;
  CUresult fault = CUDA_SUCCESS;
  std::set<int> peers;  // the host's numbers
};

namespace {

std::map<int, CUctx_st> primaries;  // by the host's number
thread_local CUcontext current;
std::vector<int> visible;  // the host's number for each device

// As in the real driver, the list ends at the first entry that names no GPU.
void find_visible() {
  std::string all;
  for (int gpu = 0; gpu < standin::gpu_count(); gpu++) all += std::to_string(gpu) + ",";
  std::istringstream names(standin::env("CUDA_VISIBLE_DEVICES", all.c_str()));
  visible.clear();
  for (std::string name; getline(names, name, ',');) {
    int gpu = 0;
    while (gpu < standin::gpu_count() && name != std::to_string(gpu) && name != standin::gpu_uuid(gpu)) gpu++;
    if (gpu == standin::gpu_count()) return;
    visible.push_back(gpu);
  }
}

bool exists(CUdevice device) { return device >= 0 && size_t(device) < visible.size(); }

}  // namespace

namespace standin {

std::recursive_mutex &mutex() {
  static std::recursive_mutex m;
  return m;
}

// RINGSIDE_STANDIN_FAIL is FUNCTION=ERROR, or FUNCTION=ERROR@N to fail from the N-th call on.
int injected(const char *function) {
  Lock lock(mutex());
  static std::map<std::string, long> calls;
  std::string name(function), rule = env("RINGSIDE_STANDIN_FAIL");
  name = name.substr(0, name.find("_v2"));  // cuda.h renames some
  if (rule.rfind(name + "=", 0) != 0) return 0;
  int error = 0;
  long from = 1;
  sscanf(rule.c_str() + name.size(), "=%d@%ld", &error, &from);
  return ++calls[name] >= from ? error : 0;
}

int current_gpu() { return current && current->references ? visible[current->device] : -1; }

CUresult context_error() { return current_gpu() < 0 ? CUDA_ERROR_INVALID_CONTEXT : current->fault; }

void poison(CUresult error) { current->fault = error; }

bool has_peer_access(int gpu, int peer) { return primaries[gpu].peers.count(peer); }

}  // namespace standin

CUresult cuInit(unsigned flags) {
  if (int error = standin::injected(__func__)) return CUresult(error);
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  find_visible();
  return visible.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = visible.size();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  snprintf(name, size, "%s", standin::kDeviceName);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID: *value = 0; break;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *value = standin::gpu_bus(visible[device]); break;
    // So few that small tests already make threads stride.
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 1; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = standin::capability(visible[device]) / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = standin::capability(visible[device]) % 10; break;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = 0; break;
    default: standin::misuse("attribute " + std::to_string(attribute) + " has no stand-in");
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  standin::Lock lock(standin::mutex());
  if (int error = standin::injected(__func__)) return CUresult(error);
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  if (int error = standin::hardware(visible[device], "open_error")) return CUresult(error);
  *context = &primaries[visible[device]];
  (*context)->device = device;
  (*context)->references++;
  standin::hold(std::to_string(visible[device]), true);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  standin::Lock lock(standin::mutex());
  if (!exists(device) || !primaries[visible[device]].references) return CUDA_ERROR_INVALID_CONTEXT;
  primaries[visible[device]].references--;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (context && !context->references) return CUDA_ERROR_INVALID_CONTEXT;
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) {
  ENTER;
  if (!standin::hardware(visible[peer->device], "peer_access", 1)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  return current->peers.insert(visible[peer->device]).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  if (!exists(device) || !exists(peer)) return CUDA_ERROR_INVALID_DEVICE;
  *can = device != peer && standin::hardware(visible[peer], "peer_access", 1);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(value) case value: *name = #value; return CUDA_SUCCESS
  switch (error) {
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_DEVICE_UNAVAILABLE);
    NAME(CUDA_ERROR_NO_DEVICE);
    NAME(CUDA_ERROR_INVALID_DEVICE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_ECC_UNCORRECTABLE);
    NAME(CUDA_ERROR_INVALID_PTX);
    NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
    NAME(CUDA_ERROR_SYSTEM_NOT_READY);
    default:
      *name = nullptr;
      return CUDA_ERROR_INVALID_VALUE;
  }
}
