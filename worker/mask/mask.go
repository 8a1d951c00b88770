// Package mask replaces the values of secrets, in a stream or in a text, by masks that name them.
package mask

import (
	"bytes"
	"cmp"
	"slices"

	"ringside/spec"
)

type secret struct{ value, mask []byte }

// Masker replaces secrets in a stream, wherever its pieces end. The zero value replaces nothing.
type Masker struct {
	secrets []secret // the longest first
	held    []byte   // what may be the start of one
}

// New takes the secrets' values by their names.
func New(values map[string]string) Masker {
	var m Masker
	for name, value := range values {
		if value != "" {
			m.secrets = append(m.secrets, secret{[]byte(value), []byte(spec.SecretMask(name))})
		}
	}
	slices.SortFunc(m.secrets, func(a, b secret) int { return cmp.Or(len(b.value)-len(a.value), bytes.Compare(a.mask, b.mask)) })
	return m
}

// Mask returns data with its secrets replaced. Unless the stream ends here, it holds back a tail that may start a secret.
func (m *Masker) Mask(data []byte, end bool) []byte {
	if len(m.secrets) == 0 {
		return data
	}
	data = append(m.held, data...)
	m.held = nil
	out := make([]byte, 0, len(data))
next:
	for len(data) > 0 {
		for _, s := range m.secrets {
			switch {
			case s.value[0] != data[0]:
			case bytes.HasPrefix(data, s.value):
				out = append(out, s.mask...)
				data = data[len(s.value):]
				continue next
			case !end && bytes.HasPrefix(s.value, data):
				m.held = slices.Clone(data)
				return out
			}
		}
		out = append(out, data[0])
		data = data[1:]
	}
	return out
}

// Text masks a whole text. It leaves the stream as it is.
func (m *Masker) Text(text string) string {
	whole := Masker{secrets: m.secrets}
	return string(whole.Mask([]byte(text), true))
}
