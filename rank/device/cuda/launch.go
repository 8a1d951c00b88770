//go:build cuda

package cuda

/*
#include <cuda.h>

enum { max_parameters = 16, parameter_bytes = 128 };
typedef struct { uint64_t words[max_parameters][parameter_bytes / 8]; } parameters;

// gorgonia.org/cu passes only parameters of up to 8 bytes, and allocates for each launch.
static CUresult launch(CUfunction f, unsigned blocks, unsigned lanes, unsigned teams, void *stream, parameters *p) {
	void *pointers[max_parameters];
	for (int i = 0; i < max_parameters; i++) pointers[i] = p->words[i];
	return cuLaunchKernel(f, blocks, 1, 1, lanes, teams, 1, 0, stream, pointers, NULL);
}
*/
import "C"

import (
	_ "embed"
	"math/bits"
	"regexp"
	"strconv"
	"unsafe"

	"gorgonia.org/cu"
)

//go:embed kernels/kernels.ptx
var ptx string

var (
	// entries finds each kernel's name and parameters in the PTX.
	entries = regexp.MustCompile(`\.entry (\w+)\(([^)]*)\)`)
	// declarations finds a parameter's width in bits and, for a struct, how many of those it has.
	declarations = regexp.MustCompile(`\.[a-z](\d+) \w+(?:\[(\d+)\])?`)
)

const (
	warp            = 32
	threadsPerBlock = 256
	// threadsPerSM fills a multiprocessor a few times over. A larger grid would gain nothing, since teams stride over the items.
	threadsPerSM = 8192
)

// grid is a kernel's items, and the threads in the team that works on each: see kernels/kernel.h.
type grid struct{ items, lanes int }

// lanesFor is the narrowest team with a lane for each of n things.
func lanesFor(n int) int { return min(1<<bits.Len(uint(max(n, 1)-1)), threadsPerBlock) }

func ceilDiv(n, by int) int { return (n + by - 1) / by }

// overRows has a team for each row. A warp takes up to four quads a lane before
// a wider team does, since a sum across warps has to go through shared memory.
func overRows(rows, cols int) grid {
	quads := ceilDiv(cols, 4)
	return grid{rows, max(min(lanesFor(quads), warp), lanesFor(quads/4))}
}

// launcher starts the embedded kernels by name.
type launcher struct {
	device     *Device
	functions  map[string]*function
	maxThreads int
	parameters *C.parameters
}

type function struct {
	handle C.CUfunction
	what   string // describes a launch in error messages
	sizes  []int  // of the parameters, in bytes
}

// newLauncher loads every kernel now. Loading one at its first use would wait
// for the whole GPU, and so for a collective that may be waiting for that kernel.
func newLauncher(d *Device) (*launcher, error) {
	multiprocessors, err := d.gpu.Attribute(cu.MultiprocessorCount)
	if err != nil {
		return nil, err
	}
	text, module := append([]byte(ptx), 0), C.CUmodule(nil)
	if err := driverError(C.cuModuleLoadData(&module, unsafe.Pointer(&text[0]))); err != nil {
		return nil, err
	}
	l := &launcher{device: d, functions: map[string]*function{}, maxThreads: multiprocessors * threadsPerSM, parameters: new(C.parameters)}
	for _, entry := range entries.FindAllStringSubmatch(ptx, -1) {
		name, handle := append([]byte(entry[1]), 0), C.CUfunction(nil)
		if err := driverError(C.cuModuleGetFunction(&handle, module, (*C.char)(unsafe.Pointer(&name[0])))); err != nil {
			return nil, err
		}
		f := &function{handle: handle, what: "launch the kernel " + entry[1]}
		for _, declared := range declarations.FindAllStringSubmatch(entry[2], -1) {
			width, _ := strconv.Atoi(declared[1])
			count, _ := strconv.Atoi(declared[2])
			f.sizes = append(f.sizes, width/8*max(count, 1))
		}
		l.functions[entry[1]] = f
	}
	return l, nil
}

// launch queues a kernel. The types that its arguments may have are those of [encode].
func (l *launcher) launch(name string, g grid, args ...any) {
	f, d := l.functions[name], l.device
	slot := func(i int) *parameter { return (*parameter)(unsafe.Pointer(&l.parameters.words[i])) }
	fits := f != nil && len(f.sizes) == 1+len(args) && encode(slot(0), g.items) == f.sizes[0]
	for i, arg := range args {
		fits = fits && encode(slot(1+i), arg) == f.sizes[1+i]
	}
	if !fits {
		panic("cuda: the PTX has no kernel " + name + " with these parameters; run scripts/generate-ptx")
	}
	if g.items == 0 || d.err != nil {
		return
	}
	teams := 1
	if g.lanes <= warp {
		teams = threadsPerBlock / g.lanes
	}
	blocks := min(ceilDiv(g.items, teams), l.maxThreads/(teams*g.lanes))
	d.queued(f.what, driverError(C.launch(f.handle, C.uint(blocks), C.uint(g.lanes), C.uint(teams), d.stream.Handle(), l.parameters)))
}

// parameter is room for one argument.
type parameter [C.parameter_bytes / 8]uint64

// driverError converts a status to gorgonia.org/cu's error type, which is not exported.
func driverError(status C.CUresult) error {
	if status == C.CUDA_SUCCESS {
		return nil
	}
	return as(cu.Success, int(status))
}

func as[T ~int | ~int32 | ~uint32](_ T, value int) T { return T(value) }
