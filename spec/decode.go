package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// decoder fills Go values from a YAML tree. Unlike the library's decoder, it continues
// after an error, knows each key's dotted name and enforces the struct tags.
type decoder struct {
	problems
	origins  map[*yaml.Node]string // nodes that came from flags
	budget   int                   // bytes left to visit, which aliases could otherwise multiply
	misspelt []string              // the keys that unknown ones seem to stand for
}

func newDecoder() *decoder {
	return &decoder{problems: problems{at: map[string]position{}}, origins: map[*yaml.Node]string{}, budget: MaxExpandedBytes}
}

func (d *decoder) position(node *yaml.Node) position {
	return position{line: node.Line, column: node.Column, origin: d.origins[node]}
}

func (d *decoder) exhausted() bool { return d.budget < 0 || len(d.list) >= maxProblems }

// spend counts a node and its text against the budget, and reports whether decoding may go on.
func (d *decoder) spend(node *yaml.Node, field string) bool {
	if d.exhausted() {
		return false
	}
	const punctuation = 2
	d.budget -= punctuation + len(node.Value)
	if d.budget < 0 {
		d.add(field, "expands the spec past the limit of %viB; use fewer aliases, and upload large inputs as files", Size(MaxExpandedBytes))
	}
	return d.budget >= 0
}

func (d *decoder) decode(node *yaml.Node, v reflect.Value, field string, tag reflect.StructTag) {
	node = resolve(node)
	if !d.spend(node, field) || (isNull(node) && field != "") {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if config, ok := v.Addr().Interface().(*Config); ok {
		d.decodeConfig(node, config, field)
		return
	}
	if command, ok := v.Addr().Interface().(*Command); ok {
		v = reflect.ValueOf(&command.Args).Elem()
		if node.Kind == yaml.ScalarNode {
			v = reflect.ValueOf(&command.Script).Elem()
		}
	}
	switch v.Kind() {
	case reflect.Struct:
		if d.expect(node, yaml.MappingNode, field, "keys with values, such as "+keysOf(v.Type())[0]+": ...") {
			d.decodeStruct(node, v, field)
		}
	case reflect.Map:
		if d.expect(node, yaml.MappingNode, field, "names with values, such as {NAME: value}") {
			v.Set(reflect.MakeMap(v.Type()))
			for _, e := range d.entries(node, field) {
				v.SetMapIndex(reflect.ValueOf(e.key.Value), d.element(e.key, e.value, v.Type().Elem(), field+"."+e.key.Value, ""))
			}
		}
	case reflect.Slice:
		if d.expect(node, yaml.SequenceNode, field, "a list, such as [a, b]") {
			v.Set(reflect.MakeSlice(v.Type(), 0, len(node.Content)))
			for i, item := range node.Content {
				if d.exhausted() {
					return
				}
				v.Set(reflect.Append(v, d.element(item, item, v.Type().Elem(), fmt.Sprintf("%s[%d]", field, i), tag)))
			}
		}
	default:
		if d.expect(node, yaml.ScalarNode, field, "a single value (put it in quotes if it holds a colon or a bracket)") {
			if err := setScalar(node, v, tag); err != nil {
				d.add(field, "%s %v", describe(node), err)
				v.SetZero()
			}
		}
	}
}

// element decodes one member of a list or a map, written at the node at.
func (d *decoder) element(at, node *yaml.Node, t reflect.Type, field string, tag reflect.StructTag) reflect.Value {
	v := reflect.New(t).Elem()
	d.at[field] = d.position(at)
	node = resolve(node)
	switch {
	case isNull(node) && t.Kind() == reflect.String && tag.Get("enum") == "":
		d.spend(node, field)
		v.SetString(node.Value) // in a list of arguments, ~ and null are words like any other
	case isNull(node):
		d.add(field, "is empty; give it a value, or remove it")
	default:
		d.decode(node, v, field, tag)
	}
	return v
}

func (d *decoder) expect(node *yaml.Node, kind yaml.Kind, field, want string) bool {
	if node.Kind != kind {
		subject := ""
		if field == "" {
			subject = "the spec "
		}
		d.add(field, "%sis %s; it must be %s", subject, describe(node), want)
	}
	return node.Kind == kind
}

func (d *decoder) decodeStruct(node *yaml.Node, v reflect.Value, parent string) {
	keys := keysOf(v.Type())
	settled := map[string]bool{} // keys that were given, or that an error has already pointed to
	for _, e := range d.entries(node, parent) {
		field := join(parent, e.key.Value)
		d.at[field] = d.position(e.key)
		i := slices.Index(keys, e.key.Value)
		if i < 0 {
			if meant := nearest(e.key.Value, keys); meant != "" {
				settled[meant] = true
				d.misspelt = append(d.misspelt, join(parent, meant))
			}
			d.add(field, "is not a known key; %s", suggestKey(e.key.Value, keys))
			continue
		}
		settled[keys[i]] = !isNull(resolve(e.value))
		d.decode(e.value, v.Field(i), field, v.Type().Field(i).Tag)
	}
	if d.exhausted() { // keys that were not reached are not missing
		return
	}
	for i, key := range keys {
		tag := v.Type().Field(i).Tag
		if settled[key] || strings.Contains(tag.Get("json"), ",omit") {
			continue
		}
		fix := "add it"
		if choices := tag.Get("enum"); choices != "" {
			fix = "set it to " + orList(strings.Split(choices, ","))
		}
		d.add(join(parent, key), "is required; %s", fix)
	}
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping's keys, with those that << merges in.
func (d *decoder) entries(mapping *yaml.Node, parent string) []entry {
	return d.mergedEntries(mapping, parent, 0)
}

func (d *decoder) mergedEntries(mapping *yaml.Node, parent string, depth int) []entry {
	const maxMergeDepth = 16
	var own, merged []entry
	first := map[string]*yaml.Node{}
	for i := 0; i+1 < len(mapping.Content) && d.spend(resolve(mapping.Content[i]), parent); i += 2 {
		key := resolve(mapping.Content[i])
		value := resolve(mapping.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			d.addAt(d.position(key), parent, "has %s for a key; use a plain name", describe(key))
		case key.Value == "<<" && !isQuoted(key):
			sources := []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				sources = value.Content
			}
			for _, source := range sources {
				if !d.spend(source, parent) {
					return nil
				}
				source = resolve(source)
				if source.Kind != yaml.MappingNode || depth == maxMergeDepth {
					d.addAt(d.position(key), join(parent, "<<"), "must name a mapping other than its own, such as <<: *defaults")
					return nil
				}
				merged = append(merged, d.mergedEntries(source, parent, depth+1)...)
			}
		case first[key.Value] != nil:
			d.addAt(d.position(key), join(parent, key.Value), "is already given on line %d; remove one", first[key.Value].Line)
		default:
			first[key.Value] = key
			own = append(own, entry{key, value})
		}
	}
	for _, e := range merged {
		if first[e.key.Value] == nil {
			first[e.key.Value] = e.key
			own = append(own, e)
		}
	}
	return own
}

func join(parent, key string) string {
	if parent == "" {
		return key
	}
	return parent + "." + key
}

// keysOf lists a struct's keys in field order.
func keysOf(t reflect.Type) []string {
	var keys []string
	for f := range t.Fields() {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
}
