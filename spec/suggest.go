package spec

import (
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggestKey offers a near spelling, else the place where such a key belongs,
// else every key.
func suggestKey(unknown string, keys []string) string {
	if key := nearest(unknown, keys); key != "" {
		return "did you mean " + key + "?"
	}
	if places := placesOf(unknown, reflect.TypeFor[Spec](), ""); len(places) > 0 {
		return "did you mean " + orList(places) + "?"
	}
	return "use " + orList(keys)
}

func placesOf(key string, t reflect.Type, parent string) []string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == reflect.TypeFor[Config]() {
		t = reflect.TypeFor[ModelConfig]()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var places []string
	for i, name := range keysOf(t) {
		switch {
		case name == key && parent == "":
			places = append(places, name+" at the top level")
		case name == key:
			places = append(places, join(parent, name))
		}
		places = append(places, placesOf(key, t.Field(i).Type, join(parent, name))...)
	}
	return places
}

// nearest is the choice that word is most likely a misspelling of, or "".
func nearest(word string, choices []string) string {
	const longest = 64
	word = strings.ToLower(word[:min(len(word), longest)])
	mostEdits := min(len(word)/2, 1+len(word)/3)
	best := ""
	least := mostEdits + 1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, choice); distance < least {
			best = choice
			least = distance
		}
	}
	return best
}
