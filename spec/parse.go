package spec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// MaxDocumentBytes bounds a spec file.
const MaxDocumentBytes = 1 << 20

// Override sets one key over what a document says.
type Override struct {
	Key    string   // dotted, such as train.optimizer.lr; below env and selector, dots belong to the name
	Value  string   // read as YAML, unless Verbatim
	Args   []string // if not nil, the value is this list of strings
	Origin string   // the flag behind it, which errors name

	Verbatim bool
}

// Document is a valid spec with its defaults filled in, which remembers where
// each key was written.
type Document struct {
	Spec Spec
	at   map[string]position
}

// Errorf reports a fault in field that only the caller can see, such as a file
// that does not exist, at the place where the field was written.
func (d *Document) Errorf(field, format string, args ...any) error {
	p := problems{at: d.at}
	p.add(field, format, args...)
	return p.list
}

// Parse reads one spec from YAML or JSON, lays the overrides over it, fills in
// its defaults and validates it. Any error is an [Invalid].
func Parse(data []byte, overrides ...Override) (*Document, error) {
	roots, err := readTrees(data)
	if err != nil {
		return nil, err
	}
	if len(roots) > 1 {
		return nil, Invalid{{Line: roots[1].Line, Column: roots[1].Column,
			Message: "a second document starts here; send one spec at a time"}}
	}
	return newDecoder().parseTree(roots[0], overrides)
}

// ParseAll is [Parse] for a suite: a file of one or more YAML documents.
func ParseAll(data []byte, overrides ...Override) ([]*Document, error) {
	roots, err := readTrees(data)
	if err != nil {
		return nil, err
	}
	if len(roots) > maxSuiteSpecs {
		return nil, Invalid{{Line: roots[maxSuiteSpecs].Line, Message: fmt.Sprintf("the file has %d specs, over the limit of %d; split it", len(roots), maxSuiteSpecs)}}
	}
	docs := make([]*Document, len(roots))
	var faults Invalid
	expanded, patterns := 0, 0
	for i, root := range roots {
		d := newDecoder()
		docs[i], err = d.parseTree(root, overrides)
		invalid, _ := errors.AsType[Invalid](err)
		for _, fault := range invalid {
			if !slices.Contains(faults, fault) { // a bad flag is wrong in each document
				faults = append(faults, fault)
			}
		}
		if len(faults) >= maxProblems {
			break
		}
		expanded += MaxExpandedBytes - d.budget
		if expanded > maxSuiteBytes {
			return nil, Invalid{{Line: root.Line, Message: fmt.Sprintf("here the file's specs expand past the limit of %viB in all; split it", Size(maxSuiteBytes))}}
		}
		if err == nil {
			size, _ := docs[i].Spec.PatternSize() // those of a valid spec fit
			patterns += size
		}
		if patterns > maxSuitePatternSize {
			return nil, Invalid{{Line: root.Line, Message: fmt.Sprintf("here the file's patterns pass the limit of %d instructions in all; split it", maxSuitePatternSize)}}
		}
	}
	if faults != nil {
		return nil, faults
	}
	return docs, nil
}

func (d *decoder) parseTree(root *yaml.Node, overrides []Override) (*Document, error) {
	for _, o := range overrides {
		root = d.override(root, o)
	}
	doc := &Document{at: d.at}
	d.at[""] = d.position(root)
	d.decode(root, reflect.ValueOf(&doc.Spec).Elem(), "", "")
	if len(d.list) == 0 {
		doc.Spec.fillDefaults()
		doc.Spec.validate(&d.problems)
	}
	if len(d.list) > 0 {
		return nil, d.list
	}
	return doc, nil
}

// override returns root with o laid over it. Root is not changed, since an
// anchor may share its parts.
func (d *decoder) override(root *yaml.Node, o Override) *yaml.Node {
	value := textNode(o.Value)
	switch {
	case o.Args != nil:
		value = &yaml.Node{Kind: yaml.SequenceNode}
		for _, arg := range o.Args {
			value.Content = append(value.Content, textNode(arg))
		}
	case !o.Verbatim && strings.TrimSpace(o.Value) != "":
		roots, err := readTrees([]byte(o.Value))
		if err != nil {
			d.addAt(position{origin: o.Origin}, o.Key, "%q is not YAML; put it in quotes", o.Value)
			return root
		}
		value = roots[0]
	}
	d.markOrigin(value, o.Origin)

	keys := strings.Split(o.Key, ".")
	if keys[0] == "env" || keys[0] == "selector" {
		keys = strings.SplitN(o.Key, ".", 2)
	}
	return d.replace(root, keys, value, o.Origin)
}

func (d *decoder) replace(node *yaml.Node, keys []string, value *yaml.Node, origin string) *yaml.Node {
	if len(keys) == 0 {
		return value
	}
	node = resolve(node)
	if node.Kind != yaml.MappingNode && !isNull(node) {
		d.addAt(position{origin: origin}, "", "cannot set %s inside %s; set the whole value instead", keys[0], describe(node))
		return node
	}
	key, inner := textNode(keys[0]), &yaml.Node{Kind: yaml.MappingNode}
	d.origins[key] = origin
	mapping := &yaml.Node{Kind: yaml.MappingNode, Line: node.Line, Column: node.Column}
	for _, e := range d.entries(node, "") {
		if e.key.Value != keys[0] {
			mapping.Content = append(mapping.Content, e.key, e.value)
			continue
		}
		inner = e.value
		if len(keys) > 1 {
			key = e.key
		}
	}
	mapping.Content = append(mapping.Content, key, d.replace(inner, keys[1:], value, origin))
	return mapping
}

func (d *decoder) markOrigin(node *yaml.Node, origin string) {
	node.Line = 0
	node.Column = 0
	d.origins[node] = origin
	for _, child := range node.Content {
		d.markOrigin(child, origin)
	}
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
}
