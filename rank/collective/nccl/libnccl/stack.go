//go:build linux && cgo

package libnccl

/*
#define _GNU_SOURCE
#include <pthread.h>

// NCCL searches for its rings on the caller's stack, and counts on the usual 8 MiB. Go's threads get the C library's
// default, which is 2 MiB under `ulimit -s unlimited`. This runs before Go has started any.
__attribute__((constructor)) static void raise_stack_size(void) {
	const size_t least = 16 << 20;
	pthread_attr_t attributes;
	size_t size;
	if (pthread_getattr_default_np(&attributes)) return;
	if (!pthread_attr_getstacksize(&attributes, &size) && size < least && !pthread_attr_setstacksize(&attributes, least))
		pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
}
*/
import "C"
