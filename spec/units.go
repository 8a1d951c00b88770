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

// UnmarshalText reads forms such as 8, 64M, 1.5G and 1GB.
func (s *Size) UnmarshalText(text []byte) error {
	m := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(string(text))))
	if m == nil {
		return errors.New("is not a size; use bytes, or a number with K, M or G, such as 64M")
	}
	n, err := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		n = math.Ldexp(n, 10*(1+strings.Index(sizeUnits, m[2])))
	}
	switch {
	case err != nil || n > maxSize:
		return errors.New("is too large; use at most 1T")
	case m[2] == "" && n != math.Trunc(n):
		return errors.New("is not a whole number of bytes; add K, M or G")
	}
	*s = Size(n)
	return nil
}

// UnmarshalJSON reads a number, or a string such as "64M".
func (s *Size) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	if err := s.UnmarshalText([]byte(strings.Trim(string(data), `"`))); err != nil {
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
	rest, days := strings.TrimSpace(string(text)), 0.0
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
