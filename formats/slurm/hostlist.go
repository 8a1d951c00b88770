// Package slurm has the rules of what happens inside a batch job: node lists, srun's options, and where a step's tasks go.
// It does no I/O.
package slurm

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"ringside/spec"
)

// maxHosts is Slurm's own limit on a range.
const maxHosts = 65536

// Expand reads a list such as "node-[1-3,7],gpu08". Blanks separate entries as commas do.
func Expand(list string) ([]string, error) {
	var names []string
	for field := range strings.FieldsSeq(list) {
		expanded, err := spec.ExpandHostlist(strings.Trim(field, ","), maxHosts-len(names))
		if errors.Is(err, spec.ErrTooManyNames) {
			return nil, fmt.Errorf("%.80q takes the list past %d names", field, maxHosts)
		}
		if err != nil {
			return nil, fmt.Errorf("%.80q %w", field, err)
		}
		names = append(names, expanded...)
	}
	return names, nil
}

var numberedName = regexp.MustCompile(`^(.*?)(\d{1,9})$`)

// splitNumber gives no digits for an address, which programs that read a node list expect whole.
func splitNumber(name string) (prefix, digits string) {
	match := numberedName.FindStringSubmatch(name)
	if _, err := netip.ParseAddr(name); err == nil || match == nil {
		return name, ""
	}
	return match[1], match[2]
}

// Compress writes names as one list with ranges. It keeps their order.
func Compress(names []string) string {
	var entries []string
	for len(names) > 0 {
		prefix, _ := splitNumber(names[0])
		var numbers []string
		for _, name := range names {
			other, digits := splitNumber(name)
			if other != prefix || digits == "" {
				break
			}
			numbers = append(numbers, digits)
		}
		if len(numbers) > 1 {
			entries = append(entries, prefix+"["+ranges(numbers)+"]")
		} else {
			entries = append(entries, names[0])
		}
		names = names[max(len(numbers), 1):]
	}
	return strings.Join(entries, ",")
}

// ranges joins numbers that follow one another and are padded alike, as in "08-10,12".
func ranges(numbers []string) string {
	var spans []string
	for len(numbers) > 0 {
		first, _ := strconv.Atoi(numbers[0]) // they are all digits
		count := 1
		for count < len(numbers) && numbers[count] == fmt.Sprintf("%0*d", len(numbers[0]), first+count) {
			count++
		}
		span := numbers[0]
		if count > 1 {
			span += "-" + numbers[count-1]
		}
		spans = append(spans, span)
		numbers = numbers[count:]
	}
	return strings.Join(spans, ",")
}

// List writes numbers as in "0,1,2,5".
func List(numbers []int) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.Itoa(number)
	}
	return strings.Join(words, ",")
}

// Counts writes a number for each node as in "2(x3),1".
func Counts(counts []int) string {
	var entries []string
	for len(counts) > 0 {
		same := 1
		for same < len(counts) && counts[same] == counts[0] {
			same++
		}
		entry := strconv.Itoa(counts[0])
		if same > 1 {
			entry += fmt.Sprintf("(x%d)", same)
		}
		entries = append(entries, entry)
		counts = counts[same:]
	}
	return strings.Join(entries, ",")
}
