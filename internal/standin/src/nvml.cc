// A stand-in for libnvidia-ml, with the calls that Ringside makes. See hardware.h for how a test shapes it.
#include <nvml.h>
#include <signal.h>

#include <filesystem>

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

double setting(nvmlDevice_t device, const char *key, double otherwise = 0) { return standin::hardware(gpu_of(device), key, otherwise); }

template <class T> nvmlReturn_t give(nvmlDevice_t device, T *to, double value) {
  *to = T(value);
  const auto error = nvmlReturn_t(setting(device, "nvml_error"));
  return error ? error : state(gpu_of(device));
}

bool blackwell(nvmlDevice_t device) { return standin::capability(gpu_of(device)) >= 100; }

// All of a GPU's NVLink errors are on its last link.
double nvlink_errors(nvmlDevice_t device, unsigned link) { return link == standin::kNVLinks - 1 ? setting(device, "nvlink_errors") : 0; }

nvmlReturn_t give_field(nvmlDevice_t device, nvmlFieldValue_t &field) {
  const unsigned id = field.fieldId;
  field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
  if (id == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION) {
    // It is narrower than the union, whose other bytes are left as they were.
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    field.value.ullVal = ~0ull;
    const double action = setting(device, "recovery");  // negative for a driver that is too old to say
    return action < 0 ? NVML_ERROR_NOT_SUPPORTED : give(device, &field.value.uiVal, action);
  }
  // From Hopper on, the old totals succeed and are always zero.
  if (id >= NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_L0 && id <= NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL) return give(device, &field.value.ullVal, 0);
  if (id < NVML_FI_DEV_NVLINK_COUNT_XMIT_PACKETS || id > NVML_FI_DEV_NVLINK_COUNT_SYMBOL_BER || !blackwell(device)) return NVML_ERROR_NOT_SUPPORTED;
  if (id <= NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES) return give(device, &field.value.ullVal, time(nullptr));
  return give(device, &field.value.ullVal, id == NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS ? nvlink_errors(device, field.scopeId) : 0);
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  users++;
  standin::hold("nvml", true);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  if (!users) return NVML_ERROR_UNINITIALIZED;
  users--;
  standin::hold("nvml", users > 0);
  return NVML_SUCCESS;
}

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
  *memory = {standin::memory_bytes(gpu_of(device)), standin::memory_bytes(gpu_of(device)), 0};
  return give(device, &memory->used, 0);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *use) { return give(device, &use->gpu, 0); }

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) { return give(device, milliwatts, 70000); }

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t, unsigned *celsius) {
  return give(device, celsius, setting(device, "temperature", 40));
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t threshold, unsigned *celsius) {
  return threshold == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? give(device, celsius, 89) : NVML_ERROR_NOT_SUPPORTED;
}

// A GPU at work is always at its power cap.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
  return give(device, reasons, unsigned(setting(device, "throttle")) | nvmlClocksEventReasonSwPowerCap);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t, unsigned long long *count) {
  return give(device, count, setting(device, type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED ? "ecc_errors" : "ecc_corrected"));
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
  *corrected = *uncorrected = 0;
  *pending = setting(device, "remap_pending");
  return setting(device, "mig") ? NVML_ERROR_NOT_SUPPORTED : give(device, failed, setting(device, "remap_failed"));
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
  *pending = setting(device, "mig");
  return give(device, current, *pending);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *width) { return give(device, width, standin::pcie_width(gpu_of(device))); }

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *width) { return give(device, width, 16); }

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned *count) { return give(device, count, setting(device, "pcie_replays")); }

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
  return link >= standin::kNVLinks ? NVML_ERROR_INVALID_ARGUMENT : give(device, active, int(link) < standin::nvlinks_up(gpu_of(device)));
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned, nvmlIntNvLinkDeviceType_t *end) {
  return give(device, end, NVML_NVLINK_DEVICE_TYPE_SWITCH);
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link, nvmlNvLinkErrorCounter_t counter, unsigned long long *count) {
  return blackwell(device) ? NVML_ERROR_NOT_SUPPORTED : give(device, count, counter == NVML_NVLINK_ERROR_DL_REPLAY ? nvlink_errors(device, link) : 0);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
  for (int i = 0; i < count; i++) fields[i].nvmlReturn = give_field(device, fields[i]);
  return state(gpu_of(device));
}

// A host that shares NVLink with no other has a cluster UUID of zeros.
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *fabric) {
  *fabric = {};
  fabric->clusterUuid[15] = setting(device, "nvlink_domain");
  fabric->status = nvmlReturn_t(setting(device, "fabric_status"));
  return give(device, &fabric->state, setting(device, "fabric_state", NVML_GPU_FABRIC_STATE_COMPLETED));
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t, nvmlGpuTopologyLevel_t *level) {
  return give(device, level, NVML_TOPOLOGY_NODE);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t, nvmlGpuP2PCapsIndex_t, nvmlGpuP2PStatus_t *status) {
  return give(device, status, NVML_P2P_STATUS_OK);
}

// It lists the processes that have the GPU open, and those in the file that RINGSIDE_STANDIN_PROCESSES names.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
  const char *path = getenv("RINGSIDE_STANDIN_PROCESSES");
  FILE *file = path ? fopen(path, "r") : nullptr;
  unsigned room = *count, pid;
  *count = 0;
  for (int gpu; file && fscanf(file, "%d %u", &gpu, &pid) == 2;) {
    if (gpu == gpu_of(device) && ++*count <= room) infos[*count - 1] = {pid, 0, 0, 0};
  }
  if (file) fclose(file);
  std::error_code no_folder;
  for (auto &holder : std::filesystem::directory_iterator(standin::env("RINGSIDE_STANDIN_HOLDERS"), no_folder)) {
    int gpu;
    if (sscanf(holder.path().filename().c_str(), "%d.%u", &gpu, &pid) != 2 || gpu != gpu_of(device) || kill(pid, 0)) continue;
    if (++*count <= room) infos[*count - 1] = {pid, 0, 0, 0};
  }
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : state(gpu_of(device));
}
