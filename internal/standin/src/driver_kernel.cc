// The stand-in driver's modules and launches. It cannot run PTX: it runs the
// kernels' source, compiled for the host, and checks that the PTX declares the
// same kernels with the same parameters. A new kernel needs no change here.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <map>
#include <tuple>
#include <utility>

#include "driver.h"
#include "threads.h"

struct CUfunc_st {
  std::vector<size_t> sizes;                           // of the parameters
  std::function<std::function<void()>(void **)> bind;  // copies the arguments, and gives one thread's work
};

struct CUmod_st {
  std::string ptx;
};

namespace {

// The allocations behind the running kernel's operands, by a hash of their addresses.
struct Operand {
  uint64_t address;
  standin::Span span;
} operands[256];

[[gnu::noinline]] void look_up(Operand &operand, uint64_t address) { operand = {address, standin::locate(address)}; }

[[noreturn, gnu::noinline]] void fault(CUresult error) { throw standin::Fault{error}; }

// Checks every access against its operand's allocation.
template <class T> T &memory(uint64_t address, int64_t bytes) {
  Operand &operand = operands[address * 0x9e3779b97f4a7c15 >> 56];
  if (operand.address != address) look_up(operand, address);
  if ((address + bytes) % alignof(T)) fault(CUDA_ERROR_MISALIGNED_ADDRESS);
  if (bytes < 0 || bytes + sizeof(T) > operand.span.size) fault(CUDA_ERROR_ILLEGAL_ADDRESS);
  return *reinterpret_cast<T *>(operand.span.bytes + bytes);
}

template <class T> T atomicAdd(T *to, T value) { return std::exchange(*to, *to + value); }
template <class T> T atomicMax(T *to, T value) { return std::exchange(*to, std::max(*to, value)); }
template <class T> T atomicOr(T *to, T value) { return std::exchange(*to, *to | value); }

std::map<std::string, CUfunc_st> functions;

template <class... Args, size_t... I>
bool define(const char *name, void (*kernel)(Args...), std::index_sequence<I...>) {
  functions[name] = {{sizeof(Args)...}, [kernel](void **params) -> std::function<void()> {
    std::tuple<Args...> args{*static_cast<Args *>(params[I])...};
    return [=] { std::apply(kernel, args); };
  }};
  return true;
}

template <class... Args> bool define(const char *name, void (*kernel)(Args...)) {
  return define(name, kernel, std::index_sequence_for<Args...>());
}

// The sizes of an entry's parameters, from lines such as ".param .u64 sgd_param_0" and ".param .align 8 .b8 sgd_param_1[64]".
std::vector<size_t> declared_sizes(const std::string &ptx, size_t entry) {
  std::vector<size_t> sizes;
  const std::string mark = ".param .";
  for (size_t at = ptx.find(mark, entry), end = ptx.find(')', entry); at < end; at = ptx.find(mark, at + 1)) {
    const char *type = &ptx[at + mark.size()];
    sizes.push_back(strncmp(type, "align", 5) ? atoi(type + 1) / 8 : atoi(strchr(type, '[') + 1));
  }
  return sizes;
}

}  // namespace

#define KERNEL(name, ...)                                   \
  static void name(int64_t n, __VA_ARGS__);                 \
  static const bool name##_defined = define(#name, name);   \
  static void name(int64_t n, __VA_ARGS__)
#define DEVICE inline
#define RARE [[gnu::noinline]]
// One block runs at a time.
#undef __shared__
#define __shared__ static

#include "kernels.cu"

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  ENTER;
  std::string ptx = static_cast<const char *>(image);
  if (ptx.find("\n.version ") == ptx.npos || ptx.find("\n.target ") == ptx.npos) return CUDA_ERROR_INVALID_PTX;
  *module = new CUmod_st{ptx};
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  ENTER;
  size_t entry = module->ptx.find(std::string(".entry ") + name + "(");
  if (entry == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  if (!functions.count(name) || functions[name].sizes != declared_sizes(module->ptx, entry))
    standin::misuse(std::string("the PTX and the source disagree about ") + name + "; run scripts/generate-ptx");
  *function = &functions[name];
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid, unsigned grid_y, unsigned grid_z, unsigned block,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **params, void **extra) {
  ENTER;
  const unsigned launch_bound = 256;  // as KERNEL declares it
  if (grid == 0 || grid > INT32_MAX || block * block_y == 0 || block * block_y > launch_bound) return CUDA_ERROR_INVALID_VALUE;
  if (grid_y * grid_z * block_z != 1 || shared || extra) standin::misuse("only a row of flat blocks has a stand-in");
  standin::enqueue(stream, [=, thread = function->bind(params)] {
    gridDim = {grid, 1};
    blockDim = {block, block_y};
    for (Operand &operand : operands) operand = {};
    // Backwards, so that a kernel which counts on the order of its blocks goes wrong.
    for (blockIdx.x = grid; blockIdx.x--;) standin::run_block(thread);
    return true;
  });
  return CUDA_SUCCESS;
}
