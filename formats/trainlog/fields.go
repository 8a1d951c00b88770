package trainlog

// The keys of a record's numbers that are not the values of series.
const (
	keyStep  = "step"
	keyEpoch = "epoch"
)

// meaning is what a number stands for. Of two with one key, the more confident wins, and then the first.
type meaning struct {
	key        string
	confidence int
}

type field struct {
	key        string
	value      float64
	confidence int
}

// fields is the numbers of one record, or those that the user's pattern found on one line.
type fields struct {
	found []field
}

func (f *fields) get(key string) (float64, bool) {
	for _, field := range f.found {
		if field.key == key {
			return field.value, true
		}
	}
	return 0, false
}

func (f *fields) put(m meaning, value float64) {
	if f.found == nil {
		f.found = make([]field, 0, 4)
	}
	for i := range f.found {
		if f.found[i].key == m.key {
			if m.confidence > f.found[i].confidence {
				f.found[i] = field{m.key, value, m.confidence}
			}
			return
		}
	}
	f.found = append(f.found, field{m.key, value, m.confidence})
}
