package spec

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// MaxTags bounds the tags of one run.
const MaxTags = 32

// uniqueTags drops repeats and keeps the order. A list that is far too long is left for validation to refuse.
func uniqueTags(tags []string) []string {
	var unique []string
	for _, tag := range tags {
		if len(unique) > MaxTags || !slices.Contains(unique, tag) {
			unique = append(unique, tag)
		}
	}
	return unique
}

func validateTags(p *problems, field string, tags []string) {
	if len(tags) > MaxTags {
		p.add(field, "would give the run %d tags; use at most %d", len(tags), MaxTags)
		return
	}
	for i, tag := range tags {
		field := fmt.Sprintf("%s[%d]", field, i)
		switch {
		case tag == "":
			p.add(field, "is empty; give it a value, or remove it")
		case strings.ContainsFunc(tag, unicode.IsControl):
			p.add(field, "holds a control character; use printable text on one line")
		case strings.TrimSpace(tag) != tag:
			p.add(field, "%q starts or ends with a space; remove it", tag)
		}
	}
}
