package timetable

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	fieldCount   = 5
	weekdayField = 4
)

// checkSteps refuses the likes of */90 for minutes, which reads as every 90 minutes and would tick every 60.
func checkSteps(fields []string) error {
	for i, field := range []struct {
		count      int
		unit, span string
	}{{60, "m", "hour"}, {24, "h", "day"}} {
		_, text, _ := strings.Cut(fields[i], "/")
		step, err := strconv.Atoi(text)
		if err == nil && step > field.count {
			return fmt.Errorf(`a step starts again each %s, so %s would tick once in each; use "@every %d%s"`, field.span, fields[i], step, field.unit)
		}
	}
	return nil
}

// withSundayFirst rewrites weekdays such as 7 and fri-sun, since the library knows Sunday only as the week's first day.
func withSundayFirst(weekdays string) string {
	items := strings.Split(strings.ToLower(weekdays), ",")
	for i, item := range items {
		first, last, _ := strings.Cut(item, "-")
		switch {
		case item == "7":
			items[i] = "0"
		case last == "7", last == "sun" && first != "sun" && first != "0":
			items[i] = first + "-6,0"
		}
	}
	return strings.Join(items, ",")
}
