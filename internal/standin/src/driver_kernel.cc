// The stand-in driver's modules and launches. It cannot run PTX: it runs the
// kernels' source, compiled for the host, and checks that the PTX declares the
// same kernels with the same parameters. A new kernel needs no change here.
#include <cstring>
#include <map>
#include <tuple>
#include <utility>

#include "driver.h"

struct CUfunc_st {
  std::vector<size_t> sizes;                           // of the parameters
  std::function<std::function<void()>(void **)> bind;  // copies the arguments, and gives one thread's work
};

struct CUmod_st {
  std::string ptx;
};

namespace {

// A kernel's pointer, which checks every access against its allocation.
template <class T> class Checked {
 public:
  explicit Checked(CUdeviceptr address) : address(address), span(standin::locate(address)) {}

  T &operator[](int64_t i) const {
    if (address % sizeof(T)) throw standin::Fault{CUDA_ERROR_MISALIGNED_ADDRESS};
    if (size_t(i) >= span.size / sizeof(T)) throw standin::Fault{CUDA_ERROR_ILLEGAL_ADDRESS};
    return reinterpret_cast<T *>(span.bytes)[i];
  }

 private:
  CUdeviceptr address;
  standin::Span span;
};

// The type in which the driver is given a parameter.
template <class T> struct Passed { using type = T; };
template <class T> struct Passed<Checked<T>> { using type = CUdeviceptr; };

std::map<std::string, CUfunc_st> functions;

template <class... Args, size_t... I>
bool define(const char *name, void (*kernel)(Args...), std::index_sequence<I...>) {
  functions[name] = {{sizeof(typename Passed<Args>::type)...}, [kernel](void **params) -> std::function<void()> {
    std::tuple<Args...> args{Args(*static_cast<typename Passed<Args>::type *>(params[I]))...};
    return [=] { std::apply(kernel, args); };
  }};
  return true;
}

template <class... Args> bool define(const char *name, void (*kernel)(Args...)) {
  return define(name, kernel, std::index_sequence_for<Args...>());
}

// What nvcc would give a kernel.
struct { unsigned x; } gridDim, blockDim, blockIdx, threadIdx;
template <class T> using In = Checked<const T>;
template <class T> using Out = Checked<T>;
template <class T> T atomicAdd(T *to, T value) { return std::exchange(*to, *to + value); }

// The sizes of an entry's parameters, from lines such as ".param .u64 adam_param_0".
std::vector<size_t> declared_sizes(const std::string &ptx, size_t entry) {
  std::vector<size_t> sizes;
  const std::string mark = ".param .";
  for (size_t at = ptx.find(mark, entry); at < ptx.find(')', entry); at = ptx.find(mark, at + 1))
    sizes.push_back(atoi(&ptx[at + mark.size() + 1]) / 8);
  return sizes;
}

}  // namespace

#define KERNEL(name, ...)                                   \
  static void name(int64_t n, __VA_ARGS__);                 \
  static const bool name##_defined = define(#name, name);   \
  static void name(int64_t n, __VA_ARGS__)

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
  if (grid == 0 || grid > INT32_MAX || block == 0 || block > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (grid_y * grid_z * block_y * block_z != 1 || shared || extra) standin::misuse("only plain launches in one dimension have a stand-in");
  standin::enqueue(stream, [=, thread = function->bind(params)] {
    gridDim.x = grid, blockDim.x = block;
    // Backwards, so that a kernel which counts on the order of its threads goes wrong.
    for (blockIdx.x = grid; blockIdx.x--;)
      for (threadIdx.x = block; threadIdx.x--;) thread();
    return true;
  });
  return CUDA_SUCCESS;
}
