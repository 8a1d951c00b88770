package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"ringside/wire"
)

// Time is microseconds since 1970, which both engines store and compare alike.
type Time int64

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Time converts t back, in UTC.
func (t Time) Time() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Moment converts t to seconds since 1970.
func (t Time) Moment() wire.Moment { return float64(t) / 1e6 }

// Add is t moved on by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

func optionalTime(t *Time) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.Time())
}

// FormatID is the public form of a run's id or a cursor.
func FormatID(id int64) string { return strconv.FormatInt(id, 10) }

// ParseRunID reads a run's id. Text that is no id names no run.
func ParseRunID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id <= 0 {
		return 0, fmt.Errorf("run %.40q %w", text, ErrNotFound)
	}
	return id, nil
}

// oneLine makes any bytes fit for a text column, where PostgreSQL refuses NUL
// and what is not UTF-8.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func oneLineEach(texts []string) []string {
	lines := make([]string, len(texts))
	for i, text := range texts {
		lines[i] = oneLine(text)
	}
	return lines
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// bytesValue keeps gorm from taking a parameter's bytes for a list.
type bytesValue []byte

func (b bytesValue) Value() (driver.Value, error) { return []byte(b), nil }

// encode and decode do what gorm's JSON serializer does, for SQL that is written by hand.
func encode[T any](value *T) any {
	if value == nil {
		return nil
	}
	text, _ := json.Marshal(value) // our own types always encode
	return string(text)
}

func decode(text []byte, into any) error {
	if len(text) == 0 {
		return nil
	}
	return json.Unmarshal(text, into)
}

func optionalID(id int64) string {
	if id == 0 {
		return ""
	}
	return FormatID(id)
}

func formatOptionalID(id *int64) string {
	if id == nil {
		return ""
	}
	return FormatID(*id)
}
