// The stand-in cuBLAS. It refuses what the real one refuses, and stops at any
// setting that would cost precision or leave tensor cores unused.
#include <cublas_v2.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "standin.h"

struct cublasContext {
  CUstream stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace {

std::set<cublasHandle_t> handles;

cublasContext &context_of(cublasHandle_t handle) {
  if (!handles.count(handle)) standin::misuse("a cuBLAS handle was used before its making, or after its end");
  return *handle;
}

// Operand is a batch of matrices, stored by columns, with rows and cols as they are after op.
struct Operand {
  const void *address;
  cublasOperation_t op;
  int64_t rows, cols, ld, stride;

  int64_t stored_rows() const { return op == CUBLAS_OP_N ? rows : cols; }
  int64_t extent() const { return (rows * cols / stored_rows() - 1) * ld + stored_rows(); }
  int64_t index(int64_t i, int64_t j) const { return op == CUBLAS_OP_N ? j * ld + i : i * ld + j; }
  bool valid() const { return rows > 0 && cols > 0 && ld >= stored_rows() && (op == CUBLAS_OP_N || op == CUBLAS_OP_T); }

  template <class T> T *resolve(int n) const {
    if (CUdeviceptr(address) % sizeof(T)) throw standin::Fault{CUDA_ERROR_MISALIGNED_ADDRESS};
    return reinterpret_cast<T *>(standin::resolve(CUdeviceptr(address), (n * stride + extent()) * sizeof(T))) + n * stride;
  }

  // The n-th matrix, dense and by columns.
  template <class T> std::vector<float> read(int n) const {
    const T *stored = resolve<T>(n);
    std::vector<float> values(rows * cols);
    for (int64_t j = 0; j < cols; j++)
      for (int64_t i = 0; i < rows; i++) values[j * rows + i] = stored[index(i, j)];
    return values;
  }
};

template <class T> void multiply(Operand a, Operand b, Operand c, float alpha, float beta, int batch) {
  for (int n = 0; n < batch; n++) {
    std::vector<float> left = a.read<T>(n), right = b.read<T>(n), sums(c.rows);
    T *out = c.resolve<T>(n);
    for (int64_t j = 0; j < c.cols; j++, out += c.ld) {
      std::fill(sums.begin(), sums.end(), 0);
      for (int64_t p = 0; p < a.cols; p++) {
        const float factor = right[j * b.rows + p], *column = &left[p * a.rows];
        for (int64_t i = 0; i < c.rows; i++) sums[i] += column[i] * factor;
      }
      for (int64_t i = 0; i < c.rows; i++) out[i] = T(alpha * sums[i] + (beta == 0 ? 0 : beta * float(out[i])));
    }
  }
}

cublasStatus_t gemm(cublasHandle_t handle, Operand a, Operand b, Operand c, const std::set<cudaDataType> &types,
                    const void *alpha, const void *beta, int batch, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  const cublasContext &context = context_of(handle);
  if (!a.valid() || !b.valid() || !c.valid() || batch < 1) return CUBLAS_STATUS_INVALID_VALUE;
  if (batch > 1 && c.stride < c.extent()) standin::misuse("the results of a batch overlap");
  if (compute != CUBLAS_COMPUTE_32F || context.math != CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION || algorithm != CUBLAS_GEMM_DEFAULT)
    standin::misuse("a product must sum in float32 throughout, with no TF32, and be free to use tensor cores");
  cudaDataType type = *types.begin();
  auto run = type == CUDA_R_32F ? multiply<float> : type == CUDA_R_16F ? multiply<__half> : type == CUDA_R_16BF ? multiply<__nv_bfloat16> : nullptr;
  if (!run || types.size() > 1) return CUBLAS_STATUS_NOT_SUPPORTED;

  const int gpu = standin::current_gpu();
  if (type == CUDA_R_16BF && standin::capability(gpu) < 80) return CUBLAS_STATUS_NOT_SUPPORTED;

  const bool tensor_cores = type != CUDA_R_32F;
  size_t size = tensor_cores ? 2 : 4;
  auto end = [&](Operand m) { return static_cast<const char *>(m.address) + ((batch - 1) * m.stride + m.extent()) * size; };
  for (Operand factor : {a, b})
    if (factor.address < end(c) && c.address < end(factor)) standin::misuse("a product overlaps one of its factors");
  standin::enqueue(context.stream, [=, alpha = *static_cast<const float *>(alpha), beta = *static_cast<const float *>(beta)] {
    if (standin::hardware(gpu, "crash")) raise(SIGKILL);
    run(a, b, c, alpha, beta, batch);
    // The fault flips the bit that its value has, in one element.
    if (tensor_cores) c.resolve<uint16_t>(0)[c.extent() - 1] ^= uint16_t(standin::hardware(gpu, "tensor_fault"));
    const double flops = (tensor_cores ? 600e12 : 50e12) * standin::hardware(gpu, "clock", 1);
    standin::spend(2.0 * batch * c.rows * c.cols * a.cols / flops);
    return true;
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

#define ENTER                                                                                  \
  standin::Lock lock(standin::mutex());                                                        \
  if (standin::current_gpu() < 0) standin::misuse("cuBLAS was called on a thread with no GPU"); \
  if (int error = standin::injected(__func__)) return cublasStatus_t(error)

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value) {
  *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : 0;
  return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
  static thread_local std::string text;
  text = "stand-in status " + std::to_string(status);
  return text.c_str();
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  ENTER;
  *handle = new cublasContext;
  handles.insert(*handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  ENTER;
  if (standin::busy()) standin::misuse("cublasDestroy would wait, with no deadline, for work that is still queued");
  delete &context_of(handle);
  handles.erase(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  ENTER;
  context_of(handle).stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  ENTER;
  context_of(handle).math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                            const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b, cudaDataType b_type,
                            int ldb, const void *beta, void *c, cudaDataType c_type, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  ENTER;
  return gemm(handle, {a, op_a, m, k, lda, 0}, {b, op_b, k, n, ldb, 0}, {c, CUBLAS_OP_N, m, n, ldc, 0},
              {a_type, b_type, c_type}, alpha, beta, 1, compute, algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n,
                                          int k, const void *alpha, const void *a, cudaDataType a_type, int lda,
                                          long long a_stride, const void *b, cudaDataType b_type, int ldb, long long b_stride,
                                          const void *beta, void *c, cudaDataType c_type, int ldc, long long c_stride,
                                          int batch, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  ENTER;
  return gemm(handle, {a, op_a, m, k, lda, a_stride}, {b, op_b, k, n, ldb, b_stride}, {c, CUBLAS_OP_N, m, n, ldc, c_stride},
              {a_type, b_type, c_type}, alpha, beta, batch, compute, algorithm);
}
