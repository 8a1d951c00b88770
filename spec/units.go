package spec

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes. It is written as a number with an optional K, M,
// G or T, in powers of 1024 as in nccl-tests.
type Size int64

const (
	sizeUnits = "KMGT"
	maxSize   = 1 << 40
)

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])I?)?B?$`)

// parseBytes reads a number with an optional unit.
func parseBytes(text string) (bytes float64, hasUnit, ok bool) {
	m := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if m == nil {
		return 0, false, false
	}
	bytes, _ = strconv.ParseFloat(m[1], 64) // the pattern admits only numbers, and one out of range is infinite
	if m[2] == "" {
		return bytes, false, true
	}
	return math.Ldexp(bytes, 10*(1+strings.Index(sizeUnits, m[2]))), true, true
}

// UnmarshalText reads forms such as 8, 64M, 1.5G and 1GB.
func (s *Size) UnmarshalText(text []byte) error {
	n, hasUnit, ok := parseBytes(string(text))
	switch {
	case !ok:
		return errors.New("is not a size; use bytes, or a number with K, M or G, such as 64M")
	case n > maxSize:
		return errors.New("is too large; use at most 1T")
	case !hasUnit && n != math.Trunc(n):
		return errors.New("is not a whole number of bytes; add K, M or G")
	}
	*s = Size(n)
	return nil
}

// UnmarshalJSON reads a number, or a string such as "64M".
func (s *Size) UnmarshalJSON(data []byte) error { return unmarshalAmount(data, s.UnmarshalText) }

// unmarshalAmount passes a JSON number, or the text of a JSON string, to parse. It ignores null.
func unmarshalAmount(data []byte, parse func(text []byte) error) error {
	if string(data) == "null" {
		return nil
	}
	if err := parse([]byte(strings.Trim(string(data), `"`))); err != nil {
		return fmt.Errorf("%s %w", data, err)
	}
	return nil
}

// String uses the largest unit that divides s.
func (s Size) String() string {
	unit := ""
	for i := 0; i < len(sizeUnits) && s != 0 && s%1024 == 0; i++ {
		s /= 1024
		unit = sizeUnits[i : i+1]
	}
	return strconv.FormatInt(int64(s), 10) + unit
}

// Duration is a length of time, written as in 90s, 1h30m or 14d.
type Duration time.Duration

var dayPattern = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d(.*)$`)

// UnmarshalText reads Go's duration syntax, with days allowed in front.
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.TrimSpace(string(text))
	days := 0.0
	if m := dayPattern.FindStringSubmatch(rest); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		rest = "0s" + m[2]
	}
	parsed, err := time.ParseDuration(rest)
	total := parsed + time.Duration(days*24*float64(time.Hour))
	if err != nil || total < 0 {
		return errors.New("is not a duration; use a number with a unit, such as 90s, 10m, 2h or 7d")
	}
	*d = Duration(total)
	return nil
}

// MarshalText writes the form that String gives.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String leaves out trailing zero units: 2h, not 2h0m0s.
func (d Duration) String() string {
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = s[:len(s)-2]
	}
	if strings.HasSuffix(s, "h0m") {
		s = s[:len(s)-2]
	}
	return s
}
