package interactive

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestHistoryGivesTheOutputFromAnOffsetOrAllThatIsLeft(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	var h history
	var all []byte
	for range 200 {
		data := make([]byte, random.IntN(32<<10))
		_, _ = source.Read(data)
		h.add(data)
		all = append(all, data...)
		offset := random.Int64N(int64(len(all)) + 1)
		got, start := h.since(offset)
		if !bytes.Equal(got, all[start:]) {
			t.Fatalf("from %d of %d it gave %d bytes that are not the output from %d", offset, len(all), len(got), start)
		}
		if start != offset && (start < offset || len(got) < historyBytes) {
			t.Fatalf("from %d of %d it starts at %d", offset, len(all), start)
		}
		if len(h.data) > 2*historyBytes {
			t.Fatalf("it holds %d bytes", len(h.data))
		}
	}
}
