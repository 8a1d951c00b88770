// A stand-in for libnvidia-ml, with the calls of the worker's inventory.
#include <nvml.h>

#include "standin.h"

namespace {

int users;

// A handle is the GPU's number plus one.
int gpu_of(nvmlDevice_t device) { return int(reinterpret_cast<intptr_t>(device.handle)) - 1; }

nvmlReturn_t state() { return users ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED; }

nvmlReturn_t state(int gpu) { return users && (gpu < 0 || gpu >= standin::gpu_count()) ? NVML_ERROR_INVALID_ARGUMENT : state(); }

nvmlReturn_t give(nvmlReturn_t result, const std::string &text, char *to, unsigned size) {
  if (result == NVML_SUCCESS && unsigned(snprintf(to, size, "%s", text.c_str())) >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
  return result;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  users++;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() { return users ? (users--, NVML_SUCCESS) : NVML_ERROR_UNINITIALIZED; }

const char *nvmlErrorString(nvmlReturn_t result) { return result == NVML_SUCCESS ? "Success" : "Stand-in error"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) { return give(state(), "stand-in", version, size); }

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
  *version = CUDA_VERSION;
  return state();
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
  *count = standin::gpu_count();
  return state();
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
  device->handle = reinterpret_cast<decltype(device->handle)>(intptr_t(index) + 1);
  return state(index);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
  return give(state(gpu_of(device)), standin::kDeviceName, name, size);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
  return give(state(gpu_of(device)), standin::gpu_uuid(gpu_of(device)), uuid, size);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
  *pci = {};
  pci->bus = standin::gpu_bus(gpu_of(device));
  snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, 0, pci->bus & 0xff, 0);
  snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, NVML_DEVICE_PCI_BUS_ID_LEGACY_FMT, 0, pci->bus & 0xff, 0);
  return state(gpu_of(device));
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  *memory = {standin::kDeviceBytes, standin::kDeviceBytes, 0};
  return state(gpu_of(device));
}

// The file that RINGSIDE_STANDIN_PROCESSES names has a line for each process: its GPU and its id.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
  const char *path = getenv("RINGSIDE_STANDIN_PROCESSES");
  FILE *file = path ? fopen(path, "r") : nullptr;
  unsigned room = *count, pid;
  *count = 0;
  for (int gpu; file && fscanf(file, "%d %u", &gpu, &pid) == 2;) {
    if (gpu == gpu_of(device) && ++*count <= room) infos[*count - 1] = {pid, 0, 0, 0};
  }
  if (file) fclose(file);
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : state(gpu_of(device));
}
