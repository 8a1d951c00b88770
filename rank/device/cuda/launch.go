//go:build cuda

package cuda

import (
	_ "embed"
	"math"
	"regexp"
	"strings"
	"unsafe"

	"gorgonia.org/cu"

	"ringside/rank/device"
)

//go:embed kernels/kernels.ptx
var ptx string

// entries finds each kernel's name and parameters in the PTX.
var entries = regexp.MustCompile(`\.entry (\w+)\(([^)]*)\)`)

const (
	threadsPerBlock = 256
	// blocksPerSM fills a multiprocessor. A larger grid would gain nothing, since threads stride over the items.
	blocksPerSM = 8
)

// launcher starts the embedded kernels by name.
type launcher struct {
	device    *Device
	functions map[string]*function
	maxBlocks int
}

type function struct {
	cu.Function
	what string // a launch, in the words of an error
	// The driver is given a pointer to each parameter. cu reads 8 bytes there
	// whatever the type, of which the driver takes the low ones.
	values   []uint64
	pointers []unsafe.Pointer
}

// newLauncher loads every kernel now. Loading one at its first use would wait
// for the whole GPU, and so for a collective that may be waiting for that kernel.
func newLauncher(d *Device) (*launcher, error) {
	multiprocessors, err := d.gpu.Attribute(cu.MultiprocessorCount)
	if err != nil {
		return nil, err
	}
	module, err := cu.LoadData(ptx)
	if err != nil {
		return nil, err
	}
	l := &launcher{device: d, functions: map[string]*function{}, maxBlocks: multiprocessors * blocksPerSM}
	for _, entry := range entries.FindAllStringSubmatch(ptx, -1) {
		f := &function{what: "launch the kernel " + entry[1], values: make([]uint64, strings.Count(entry[2], ".param"))}
		if f.Function, err = module.Function(entry[1]); err != nil {
			return nil, err
		}
		for i := range f.values {
			f.pointers = append(f.pointers, unsafe.Pointer(&f.values[i]))
		}
		l.functions[entry[1]] = f
	}
	return l, nil
}

// launch queues a kernel over n items. Its other arguments are made by the functions below.
func (l *launcher) launch(name string, n int, args ...uint64) {
	f, d := l.functions[name], l.device
	if f == nil || len(f.values) != 1+len(args) {
		panic("cuda: the PTX has no kernel " + name + " with these parameters; run scripts/generate-ptx")
	}
	if n == 0 || d.err != nil {
		return
	}
	f.values[0] = integer(n)
	copy(f.values[1:], args)
	blocks := min((n+threadsPerBlock-1)/threadsPerBlock, l.maxBlocks)
	d.queued(f.what, f.Launch(blocks, 1, 1, threadsPerBlock, 1, 1, 0, d.stream.stream, f.pointers))
}

func address(b device.Buffer) uint64 { return uint64(b.Addr()) }
func integer(i int) uint64           { return uint64(i) }
func float(f float32) uint64         { return uint64(math.Float32bits(f)) }

func flag(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
