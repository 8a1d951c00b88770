package store

import (
	"fmt"
	"strconv"
	"strings"
)

// PartID is the id that users see for an exec session or a profile: its attempt's number, and its own within that attempt.
func PartID(attempt, number int) string { return fmt.Sprintf("%d-%d", attempt, number) }

// SplitPartID reads a [PartID]. A half that is not a number comes back as 0, which nothing has.
func SplitPartID(id string) (attempt, number int) {
	first, second, _ := strings.Cut(id, "-")
	attempt64, _ := strconv.ParseInt(first, 10, 32) // The columns are of 32 bits in PostgreSQL.
	number64, _ := strconv.ParseInt(second, 10, 32)
	return int(attempt64), int(number64)
}
