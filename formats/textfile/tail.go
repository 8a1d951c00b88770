package textfile

// Tail keeps the last 4 KiB that are written to it.
type Tail struct{ kept []byte }

func (t *Tail) Write(data []byte) (int, error) {
	const size = 4 << 10
	t.kept = append(t.kept, data[max(len(data)-size, 0):]...)
	t.kept = t.kept[max(len(t.kept)-size, 0):]
	return len(data), nil
}

// Bytes is what was kept.
func (t *Tail) Bytes() []byte { return t.kept }
