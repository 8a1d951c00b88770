// Package devicetest holds the tests that every [device.Device] must pass. Kernels
// are held against their definitions, computed in float64, on odd shapes.
package devicetest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"ringside/rank/device"
	"ringside/spec"
)

// Run tests the devices that open gives. It calls open on the goroutine that will use each.
func Run(t *testing.T, open func(*testing.T) device.Device) {
	for name, test := range map[string]func(bench){
		"OperationsTakeEffectInOrder":       operationsTakeEffectInOrder,
		"AnAbsurdSizeIsACause":              anAbsurdSizeIsACause,
		"MatMul":                            matMul,
		"MatMulSpreadsNaNThroughZeros":      matMulSpreadsNaNThroughZeros,
		"BiasAndItsGradient":                biasAndItsGradient,
		"CrossEntropy":                      crossEntropy,
		"Sums":                              sums,
		"CountNonfinite":                    countNonfinite,
		"Adam":                              adam,
		"OperandsOfTheWrongShapeAreRefused": operandsOfTheWrongShapeAreRefused,
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t)
			test(bench{T: t, d: d, random: rand.New(rand.NewPCG(1, 2))})
			if err := errors.Join(d.Sync(t.Context()), d.Close()); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// bench is one test's device.
type bench struct {
	*testing.T
	d      device.Device
	random *rand.Rand
}

func put[T device.Number](b bench, values []T) device.Buffer {
	b.Helper()
	buffer, err := b.d.Alloc(len(device.BytesOf(values)))
	if err != nil {
		b.Fatal(err)
	}
	b.d.Upload(buffer, device.BytesOf(values))
	return buffer
}

func get[T device.Number](b bench, buffer device.Buffer) []T {
	b.Helper()
	words := make([]uint64, buffer.Len()/8+1) // aligned for any T
	data := device.BytesOf(words)[:buffer.Len()]
	if err := b.d.Download(b.Context(), data, buffer); err != nil {
		b.Fatal(err)
	}
	return device.View[T](data)
}

// operationsTakeEffectInOrder mirrors random operations in a slice. The buffer is larger than a GPU's staging memory.
func operationsTakeEffectInOrder(b bench) {
	const size, half = 20 << 20, 10 << 20
	buffer, err := b.d.Alloc(size)
	if err != nil {
		b.Fatal(err)
	}
	want, src := make([]byte, size), make([]byte, half)
	noise := rand.NewChaCha8([32]byte{})
	for round := range 60 {
		n := []int{0, 1, b.random.IntN(5000), b.random.IntN(half), half}[round%5]
		at := b.random.IntN(size - n + 1)
		switch b.random.IntN(4) {
		case 0:
			b.d.Zero(buffer.Slice(at, n))
			clear(want[at:][:n])
		case 1:
			from := b.random.IntN(half - n + 1)
			b.d.Copy(buffer.Slice(half, half), buffer.Slice(from, n))
			copy(want[half:], want[from:][:n])
		default:
			_, _ = noise.Read(src[:n])
			b.d.Upload(buffer.Slice(at, size-at), src[:n])
			copy(want[at:], src[:n])
			clear(src[:n]) // the caller may reuse it at once
		}
		if round%20 == 0 && !bytes.Equal(get[byte](b, buffer), want) {
			b.Fatalf("the buffer is wrong after %d operations", round+1)
		}
	}
	if !bytes.Equal(get[byte](b, buffer), want) {
		b.Fatal("the buffer is wrong at the end")
	}
}

func anAbsurdSizeIsACause(b bench) {
	want := map[spec.DeviceKind]string{spec.DeviceCPU: spec.CauseHostOOM, spec.DeviceCUDA: spec.CauseCUDAOOM}[b.d.Info().Kind]
	for _, size := range []int{1 << 46, 1<<63 - 1, -1} {
		_, err := b.d.Alloc(size)
		if cause, ok := errors.AsType[*spec.Cause](err); !ok || cause.Code != want {
			b.Errorf("allocating %d bytes gave %v, want %s", size, err, want)
		}
	}
	if got := get[int32](b, put(b, []int32{7})); got[0] != 7 {
		b.Errorf("afterwards the device gave %d for 7", got[0])
	}
}
