package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readSuiteTrees is readTrees, but takes a JSON list for several documents. Such a list has no aliases, so it may be as large as a suite that has.
func readSuiteTrees(data []byte) ([]*yaml.Node, error) {
	if len(data) > MaxSuiteBytes {
		return readTrees(data)
	}
	text, err := normalise(data)
	isList := err == nil && bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) && json.Valid(text)
	if !isList {
		return readTrees(data)
	}
	roots := readJSON(text).Content
	if len(roots) == 0 {
		return nil, Invalid{{Message: "the list is empty; give it a spec"}}
	}
	return roots, nil
}

func readJSON(text []byte) *yaml.Node {
	r := jsonReader{text: text, tokens: json.NewDecoder(bytes.NewReader(text)), line: 1, column: 1}
	r.tokens.UseNumber()
	return r.value()
}

// readTrees turns a file into one tree for each document that it holds; there
// is at least one.
func readTrees(data []byte) ([]*yaml.Node, error) {
	if len(data) > MaxDocumentBytes {
		return nil, Invalid{{Message: fmt.Sprintf("the spec is larger than %d bytes; upload large inputs as files", MaxDocumentBytes)}}
	}
	text, err := normalise(data)
	if err != nil {
		return nil, err
	}
	// JSON is not left to the YAML parser, which refuses some of its tabs and escapes.
	if json.Valid(text) {
		return []*yaml.Node{readJSON(text)}, nil
	}
	var roots []*yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, syntaxError(text, err)
		}
		if len(document.Content) > 0 && !isNull(document.Content[0]) {
			roots = append(roots, document.Content[0])
		}
	}
	if len(roots) == 0 {
		return nil, Invalid{{Message: "the spec is empty; start with kind: bench, kind: train or kind: command"}}
	}
	return roots, nil
}

// normalise undoes what editors do to a file: byte-order marks, UTF-16, and
// Windows or old Mac line ends.
func normalise(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, Invalid{{Message: "the file is not text; save it as UTF-8"}}
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == 0 || (r == utf8.RuneError && size == 1) {
			line, column := locate(text, i)
			return nil, Invalid{{Line: line, Column: column, Message: fmt.Sprintf("byte 0x%02x is not UTF-8 text; save the file as UTF-8", text[i])}}
		}
		i += size
	}
	return text, nil
}

func locate(text []byte, offset int) (line, column int) {
	before := text[:offset]
	return 1 + bytes.Count(before, []byte("\n")), 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
}

func syntaxError(text []byte, yamlErr error) Invalid {
	var jsonErr *json.SyntaxError
	if looksLikeJSON(text) && errors.As(json.Unmarshal(text, new(any)), &jsonErr) {
		line, column := locate(text, max(int(jsonErr.Offset)-1, 0))
		return Invalid{{Line: line, Column: column, Message: "not valid JSON: " + jsonErr.Error() + "; check the commas, quotes and brackets"}}
	}
	var load *yaml.LoadError
	if !errors.As(yamlErr, &load) {
		return Invalid{{Message: "not valid YAML: " + yamlErr.Error()}}
	}
	e := FieldError{Line: load.Mark.Line, Column: load.Mark.Column}
	fix := "check the indentation, and put values that hold a colon or a bracket in quotes"
	lines := strings.Split(string(text), "\n")
	if e.Line >= 1 && e.Line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[e.Line-1], " "), "\t") {
		fix = "indent with spaces, not tabs"
	}
	if load.ContextMsg != "" && load.ContextMark.Line > 0 && load.ContextMark.Line != e.Line {
		load.Message += fmt.Sprintf(" (%s from line %d)", load.ContextMsg, load.ContextMark.Line)
	}
	e.Message = "not valid YAML: " + load.Message + "; " + fix
	return Invalid{e}
}

// looksLikeJSON reports whether text starts with a brace and a quoted key.
func looksLikeJSON(text []byte) bool {
	start := text[:min(len(text), 200)]
	withoutSpaces := bytes.Join(bytes.Fields(start), nil)
	return bytes.HasPrefix(withoutSpaces, []byte(`{"`))
}

// jsonReader builds a tree, with positions, from text that is known to be valid JSON.
type jsonReader struct {
	text                 []byte
	tokens               *json.Decoder
	offset, line, column int
}

func (r *jsonReader) value() *yaml.Node {
	start := int(r.tokens.InputOffset())
	for strings.IndexByte(" \t\n,:", r.text[start]) >= 0 {
		start++
	}
	for _, c := range string(r.text[r.offset:start]) {
		r.column++
		if c == '\n' {
			r.line++
			r.column = 1
		}
	}
	r.offset = start

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Column: r.column}
	token, _ := r.tokens.Token() // valid JSON has no bad token
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for r.tokens.More() {
			node.Content = append(node.Content, r.value())
		}
		_, _ = r.tokens.Token() // the closing bracket
	case string:
		node.Value = token
		node.Style = yaml.DoubleQuotedStyle
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node
}

func resolve(node *yaml.Node) *yaml.Node {
	for node.Kind == yaml.AliasNode && node.Alias != nil {
		node = node.Alias
	}
	return node
}

func isQuoted(node *yaml.Node) bool {
	return node.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle|yaml.LiteralStyle|yaml.FoldedStyle) != 0
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && !isQuoted(node) &&
		(node.Value == "" || node.Value == "~" || strings.EqualFold(node.Value, "null"))
}

// describe formats a value for an error message.
func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	default:
		return fmt.Sprintf("%.60q", node.Value)
	}
}
