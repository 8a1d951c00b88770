package device

import "context"

// GPU is a device with what a diagnosis needs to test it.
type GPU interface {
	Device
	// Sibling opens another of the visible GPUs, and leaves the calling thread bound to that.
	Sibling(index int) (GPU, error)
	// Bind makes this the GPU that the calling thread works on.
	Bind() error
	// Reach lets this GPU use another's memory directly, and reports whether it can.
	Reach(peer GPU) (bool, error)

	// FreeBytes is how much can be allocated, with room left for the libraries.
	FreeBytes() (int, error)
	// Free gives back what Alloc returned. All work has to be done.
	Free(b Buffer) error
	// Pin returns host memory that Transfer can use.
	Pin(size int) (Buffer, error)
	// Transfer copies between this GPU's memory and pinned memory, or another GPU's.
	Transfer(dst, src Buffer)

	// Time waits for the work that queue adds, and returns its seconds by the GPU's own clock.
	Time(ctx context.Context, queue func()) (float64, error)

	// FillPattern sets each 8 bytes of x to a pattern's word for their place.
	FillPattern(x Buffer, p Pattern)
	// CheckPattern adds the words of x that differ from a pattern to damage, which holds a [Damage] and starts zeroed.
	CheckPattern(damage, x Buffer, p Pattern)
}

// Pattern is a sequence of words in which none repeats.
type Pattern struct {
	// Start is the number of the first.
	Start uint64
	// Flip has the bits that are inverted in each.
	Flip uint64
}

// Damage describes how memory differs from a pattern.
type Damage struct {
	Words uint64 // how many words differ
	Last  uint64 // the number of the last word that differs
	Bits  uint64 // the bits that differ in any word
}

// DamageBytes is the size of a [Damage].
const DamageBytes = 24
