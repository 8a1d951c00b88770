package devicetest

import (
	"bytes"
	"errors"
	"math/rand/v2"

	"ringside/spec"
)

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
