// NCCL's functions as pointers, and a wrapper for each kind, since Go cannot
// call a pointer. Results, types and reductions are NCCL's enums, as ints.
#include <stddef.h>
#include <stdint.h>

typedef struct { char bytes[128]; } unique_id;

static inline int call_void(void *f) { return ((int (*)(void))f)(); }
static inline int call_pointer(void *f, void *p) { return ((int (*)(void *))f)(p); }
static inline const char *error_string(void *f, int result) { return ((const char *(*)(int))f)(result); }
static inline const char *last_error(void *f) { return ((const char *(*)(void *))f)(NULL); }

// NCCL may write the handle from a thread of its own.
static inline void *load_handle(void **slot) { return __atomic_load_n(slot, __ATOMIC_ACQUIRE); }

static inline int init_rank(void *f, void **slot, int ranks, const unique_id *id, int rank) {
	return ((int (*)(void **, int, unique_id, int))f)(slot, ranks, *id, rank);
}

static inline int async_error(void *f, void *comm) {
	int state = 0, result = ((int (*)(void *, int *))f)(comm, &state);
	return result ? result : state;
}

// ncclAllGather.
static inline int call_plain(void *f, uintptr_t send, uintptr_t recv, size_t count, int type, void *comm, void *stream) {
	return ((int (*)(void *, void *, size_t, int, void *, void *))f)((void *)send, (void *)recv, count, type, comm, stream);
}

// ncclAllReduce and ncclReduceScatter with a reduction, and ncclBroadcast with a root.
static inline int call_with(void *f, uintptr_t send, uintptr_t recv, size_t count, int type, int with, void *comm, void *stream) {
	return ((int (*)(void *, void *, size_t, int, int, void *, void *))f)((void *)send, (void *)recv, count, type, with, comm, stream);
}

static inline int call_reduce(void *f, uintptr_t send, uintptr_t recv, size_t count, int type, int op, int root, void *comm, void *stream) {
	return ((int (*)(void *, void *, size_t, int, int, int, void *, void *))f)((void *)send, (void *)recv, count, type, op, root, comm, stream);
}

// ncclSend and ncclRecv.
static inline int call_peer(void *f, uintptr_t buffer, size_t count, int type, int peer, void *comm, void *stream) {
	return ((int (*)(void *, size_t, int, int, void *, void *))f)((void *)buffer, count, type, peer, comm, stream);
}
