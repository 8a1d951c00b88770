// The host that the stand-ins imitate. A test describes it in a file, and may change that while they run.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace standin {

inline std::string env(const char *name, const char *otherwise = "") {
  const char *value = getenv(name);
  return value ? value : otherwise;
}

// The host's GPUs are numbered from 0. CUDA_VISIBLE_DEVICES may name one by number or UUID.
inline int gpu_count() { return atoi(env("RINGSIDE_STANDIN_GPUS", "1").c_str()); }
inline int gpu_bus(int gpu) { return 0x10 + gpu; }
inline std::string gpu_uuid(int gpu) {
  char text[64];
  snprintf(text, sizeof text, "GPU-57a2d120-0000-0000-0000-%012x", gpu);
  return text;
}

// The file that RINGSIDE_STANDIN_HARDWARE names has lines of "SUBJECT KEY VALUE". The subject is
// a GPU's number, an adapter's name, another host's id, or * for all. The last line that applies counts.
inline double hardware(const std::string &subject, const std::string &key, double otherwise = 0) {
  std::ifstream file(env("RINGSIDE_STANDIN_HARDWARE"));
  std::string its_subject, its_key;
  for (double value; file >> its_subject >> its_key >> value;)
    if (its_key == key && (its_subject == subject || its_subject == "*")) otherwise = value;
  return otherwise;
}

inline double hardware(int gpu, const std::string &key, double otherwise = 0) { return hardware(std::to_string(gpu), key, otherwise); }

inline size_t memory_bytes(int gpu) { return size_t(hardware(gpu, "memory_mib", 2048)) << 20; }
inline int capability(int gpu) { return hardware(gpu, "capability", 90); }
inline int pcie_width(int gpu) { return hardware(gpu, "pcie_width", 16); }

constexpr int kNVLinks = 18;
inline int nvlinks_up(int gpu) { return hardware(gpu, "nvlinks_up", kNVLinks); }

// A process that has a GPU, or NVML, open keeps the file WHAT.PID in the folder that RINGSIDE_STANDIN_HOLDERS names.
inline void hold(const std::string &what, bool held) {
  std::string folder = env("RINGSIDE_STANDIN_HOLDERS"), path = folder + "/" + what + "." + std::to_string(getpid());
  if (folder.empty()) return;
  if (held) close(creat(path.c_str(), 0600));
  else unlink(path.c_str());
}

}  // namespace standin
