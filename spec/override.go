package spec

import (
	"strings"

	"go.yaml.in/yaml/v4"
)

// Override sets one key over what a document says.
type Override struct {
	Key    string   // dotted, such as train.optimizer.lr; below env and selector, dots belong to the name
	Value  string   // read as YAML, unless Verbatim
	Args   []string // if not nil, the value is this list of strings
	Origin string   // the flag behind it, which errors name

	Verbatim bool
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
