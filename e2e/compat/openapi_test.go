package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ringside/api"
	"ringside/internal/testcluster"
)

type object = map[string]any

func member[T any](value any, key string) T {
	o, _ := value.(object)
	found, _ := o[key].(T)
	return found
}

// comparison finds what a program that was written against one OpenAPI document would miss in another.
type comparison struct {
	old, now object
	seen     map[string]bool
	breaks   []string
}

func breaks(t *testing.T, old, now []byte) []string {
	c := comparison{seen: map[string]bool{}}
	testcluster.Must(0, errors.Join(json.Unmarshal(old, &c.old), json.Unmarshal(now, &c.now)))(t)
	c.compare(c.old["paths"], c.now["paths"], "", false)
	return c.breaks
}

func resolve(document object, value any) any {
	if ref := member[string](value, "$ref"); ref != "" {
		return member[object](document["components"], "schemas")[ref[strings.LastIndex(ref, "/")+1:]]
	}
	return value
}

// compare walks two schemas. If sent is true, the program sends this value, and the schema may only
// accept more. Otherwise the program receives it, and the schema may only gain keys and choices.
func (c *comparison) compare(old, now any, at string, sent bool) {
	if ref := fmt.Sprint(member[string](old, "$ref"), sent); len(ref) > len("false") {
		if c.seen[ref] {
			return
		}
		c.seen[ref] = true
	}
	was, isObject := resolve(c.old, old).(object)
	is, _ := resolve(c.now, now).(object)
	if !isObject || is == nil {
		c.check(fmt.Sprint(old) == fmt.Sprint(now), at, "is changed or gone")
		return
	}
	named := strings.HasSuffix(at, " properties") // the keys are the user's, and not OpenAPI's
	for key, value := range was {
		list, _ := value.([]any)
		switch {
		case named:
			c.compare(value, is[key], at+" ."+key, sent)
		case slices.Contains([]string{"description", "summary", "patternDescription", "examples", "required", "minimum", "minLength", "maximum", "maxLength"}, key):
		case key == "enum":
			c.check(is[key] == nil || holds(member[[]any](is, key), list), at, "lost a choice")
		case key == "parameters":
			c.compareParameters(list, member[[]any](is, key), at)
		case key == "oneOf" && len(member[[]any](is, key)) >= len(list):
			for i := range list {
				c.compare(list[i], member[[]any](is, key)[i], at, sent)
			}
		default:
			c.compare(value, is[key], at+" "+key, sent || key == "requestBody")
		}
	}
	if !named {
		c.compareDemands(was, is, at, sent)
	}
}

func (c *comparison) compareParameters(old, now []any, at string) {
	for _, parameter := range old {
		name := member[string](parameter, "name")
		i := slices.IndexFunc(now, func(p any) bool { return member[string](p, "name") == name })
		c.check(i >= 0, at, "lost the parameter "+name)
		if i >= 0 {
			c.compare(parameter, now[i], at+" "+name, true)
		}
	}
}

func (c *comparison) compareDemands(was, is object, at string, sent bool) {
	for _, parameter := range member[[]any](is, "parameters") {
		name := member[string](parameter, "name")
		c.check(!member[bool](parameter, "required") || slices.ContainsFunc(member[[]any](was, "parameters"), func(p any) bool {
			return member[string](p, "name") == name && member[bool](p, "required")
		}), at, "now needs the parameter "+name)
	}
	if !sent {
		c.check(holds(member[[]any](is, "required"), member[[]any](was, "required")), at, "may now leave a key out")
		return
	}
	c.check(holds(member[[]any](was, "required"), member[[]any](is, "required")), at, "now needs another key")
	for key, sign := range map[string]float64{"minimum": 1, "minLength": 1, "maximum": -1, "maxLength": -1} {
		c.check(is[key] == nil || was[key] != nil && sign*member[float64](is, key) <= sign*member[float64](was, key), at, "has a tighter "+key)
	}
}

func holds(all, some []any) bool {
	return !slices.ContainsFunc(some, func(item any) bool { return !slices.Contains(all, item) })
}

func (c *comparison) check(fine bool, at, what string) {
	if !fine {
		c.breaks = append(c.breaks, at+" "+what)
	}
}

func TestTheAPIBreaksNoProgramOfARelease(t *testing.T) {
	eachRelease(t, func(t *testing.T, release fixtures) {
		for _, found := range breaks(t, release.read(t, "openapi.json.gz"), testcluster.Must(api.OpenAPI())(t)) {
			t.Error(found)
		}
	})
}

func TestABreakIsNoticedAndAnAdditionIsNot(t *testing.T) {
	document := string(testcluster.Must(api.OpenAPI())(t))
	for _, c := range []struct {
		from, to string
		breaks   bool
	}{
		{`"/api/v1/nodes":`, `"/api/v1/hosts":`, true},
		{`"exit_code": {`, `"code": {`, true},
		{`"name": "max_points"`, `"name": "points"`, true},
		{`"per_node",`, ``, true},
		{`"maximum": 16384`, `"maximum": 100`, true},
		{`"name": "attempt",`, `"name": "attempt", "required": true,`, true},
		{`"type": "integer"`, `"type": "string"`, true},
		{`"exit_code": {`, `"more": {"type": "string"}, "exit_code": {`, false},
		{`"per_node",`, `"per_node", "per_rack",`, false},
		{`"maximum": 16384`, `"maximum": 99999`, false},
	} {
		changed := strings.ReplaceAll(document, c.from, c.to)
		if found := breaks(t, []byte(document), []byte(changed)); changed == document || (len(found) > 0) != c.breaks {
			t.Errorf("%s to %s gives %v", c.from, c.to, found)
		}
	}
}
