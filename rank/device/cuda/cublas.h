// A wrapper for each of cuBLAS's functions that we use, since Go cannot call a
// pointer. Its enums are ints here, so that the build needs none of its headers.
#include <stdint.h>

enum { compute_32f = 68, default_algorithm = -1 };

static inline int call_pointer(void *f, void *p) { return ((int (*)(void *))f)(p); }
static inline int set_stream(void *f, void *handle, void *stream) { return ((int (*)(void *, void *))f)(handle, stream); }
static inline int set_math_mode(void *f, void *handle, int mode) { return ((int (*)(void *, int))f)(handle, mode); }
static inline int get_property(void *f, int which, int *value) { return ((int (*)(int, int *))f)(which, value); }
static inline const char *status_string(void *f, int status) { return ((const char *(*)(int))f)(status); }

// A matrix stored by columns, which are ld apart. The next of a batch is stride on.
typedef struct {
	uintptr_t address;
	int transposed, ld;
	long long stride;
} operand;

// cublasGemmEx.
static inline int gemm(void *f, void *handle, int m, int n, int k, int type, operand a, operand b, float beta, operand c) {
	const float alpha = 1;
	return ((int (*)(void *, int, int, int, int, int, const void *, void *, int, int, void *, int, int,
			const void *, void *, int, int, int, int))f)(
		handle, a.transposed, b.transposed, m, n, k, &alpha, (void *)a.address, type, a.ld, (void *)b.address, type, b.ld,
		&beta, (void *)c.address, type, c.ld, compute_32f, default_algorithm);
}

// cublasGemmStridedBatchedEx.
static inline int gemm_batch(void *f, void *handle, int m, int n, int k, int type, operand a, operand b, float beta, operand c, int batch) {
	const float alpha = 1;
	return ((int (*)(void *, int, int, int, int, int, const void *, void *, int, int, long long, void *, int, int, long long,
			const void *, void *, int, int, long long, int, int, int))f)(
		handle, a.transposed, b.transposed, m, n, k, &alpha, (void *)a.address, type, a.ld, a.stride, (void *)b.address, type, b.ld, b.stride,
		&beta, (void *)c.address, type, c.ld, c.stride, batch, compute_32f, default_algorithm);
}
