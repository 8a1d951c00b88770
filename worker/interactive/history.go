package interactive

// historyBytes is how much of its output a lasting session keeps at least, for a client that returns.
const historyBytes = 256 << 10

// history is the end of a terminal's output. It is only ever in memory.
type history struct {
	data  []byte
	first int64 // the offset of data[0]
}

func (h *history) add(data []byte) {
	h.data = append(h.data, data...)
	if len(h.data) <= 2*historyBytes {
		return
	}
	dropped := len(h.data) - historyBytes
	h.data = append(h.data[:0], h.data[dropped:]...)
	h.first += int64(dropped)
}

// since returns what is left of the output from an offset on, and where that starts.
func (h *history) since(offset int64) (data []byte, start int64) {
	start = min(max(offset, h.first), h.first+int64(len(h.data)))
	return h.data[start-h.first:], start
}
