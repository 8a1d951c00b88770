package spec

import (
	"fmt"
	"math"
	"strconv"
)

// Float is a number that survives JSON when it is not finite, as the string
// "NaN", "+Inf" or "-Inf".
type Float float64

// IsFinite reports whether f is neither NaN nor infinite.
func (f Float) IsFinite() bool { return !math.IsNaN(float64(f)) && !math.IsInf(float64(f), 0) }

// MarshalJSON implements [encoding/json.Marshaler].
func (f Float) MarshalJSON() ([]byte, error) { return f.appendJSON(nil), nil }

func (f Float) appendJSON(b []byte) []byte {
	v := float64(f)
	switch abs := math.Abs(v); {
	case !f.IsFinite():
		return strconv.AppendQuote(b, strconv.FormatFloat(v, 'g', -1, 64))
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(b, v, 'e', -1, 64)
	default:
		return strconv.AppendFloat(b, v, 'f', -1, 64)
	}
}

// UnmarshalJSON reads a number, or a string that spells one that is not finite.
func (f *Float) UnmarshalJSON(data []byte) error {
	text := data
	quoted := len(data) >= 2 && data[0] == '"'
	if quoted {
		text = data[1 : len(data)-1]
	}
	v, err := strconv.ParseFloat(string(text), 64)
	if err != nil || (quoted && Float(v).IsFinite()) {
		return fmt.Errorf(`%.40s is not a number, "NaN", "+Inf" or "-Inf"`, data)
	}
	*f = Float(v)
	return nil
}
