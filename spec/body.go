package spec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"
)

// parseBody fills a flat struct from a JSON object. Unlike a spec, it must set a key, and no value may be null or of another JSON type.
func parseBody(data []byte, into any) error {
	v := reflect.ValueOf(into).Elem()
	keys := keysOf(v.Type())
	notAnObject := InvalidField("", "the body must be a JSON object with any of %s", orList(keys))
	if !json.Valid(data) {
		return notAnObject
	}
	roots, err := readTrees(data)
	if err != nil {
		return err
	}
	root := roots[0]
	if root.Kind != yaml.MappingNode || len(root.Content) == 0 {
		return notAnObject
	}
	d := newDecoder()
	d.decodeStruct(root, v, "")
	if len(d.list) == 0 {
		for _, e := range d.entries(root, "") {
			d.checkJSONType(e.value, v.Field(slices.Index(keys, e.key.Value)).Type().Elem(), e.key.Value)
		}
	}
	// The body is a program's, so a place in it helps nobody.
	for i := range d.list {
		d.list[i].Line = 0
		d.list[i].Column = 0
	}
	return d.err()
}

// checkJSONType is for a value that has been decoded as t, or as a list of t.
func (d *decoder) checkJSONType(node *yaml.Node, t reflect.Type, field string) {
	isText := t.Kind() == reflect.String || t == reflect.TypeFor[Duration]()
	switch {
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			d.checkJSONType(item, t, fmt.Sprintf("%s[%d]", field, i))
		}
	case isNull(node):
		d.add(field, "is null; give it a value, or leave it out")
	case t.Kind() == reflect.Bool && (isQuoted(node) || node.Value != "true" && node.Value != "false"):
		d.add(field, "must be true or false, without quotes")
	case isText && !isQuoted(node):
		d.add(field, "must be a string; put it in quotes")
	case !isText && isQuoted(node):
		d.add(field, "must be a number, without quotes")
	}
}
