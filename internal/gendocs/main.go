// Gendocs rewrites the reference parts of the docs from the code: the spec's keys and the commands.
package main

import (
	"fmt"
	"log"
	"os"
	"reflect"
	"strings"

	"ringside/cli"
	"ringside/spec"
)

// marker ends the part of a page that people write.
const marker = "<!-- scripts/generate writes the rest of this page. -->\n"

func main() {
	for page, text := range map[string]string{"docs/spec.md": keys(reflect.TypeFor[spec.Spec](), ""), "docs/cli.md": cli.Reference()} {
		old, err := os.ReadFile(page)
		if err != nil {
			log.Fatal(err)
		}
		head, _, found := strings.Cut(string(old), marker)
		if !found {
			log.Fatalf("%s lacks the line %s", page, marker)
		}
		if err := os.WriteFile(page, []byte(head+marker+text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// keys is a table of a block's keys. Each block of the top level follows in a table of its own.
func keys(block reflect.Type, name string) string {
	title, prefix := "Keys", ""
	if name != "" {
		title = "Keys of `" + name + "`"
		prefix = name + "."
	}
	table := "\n## " + title + "\n\n| Key | Value | Meaning |\n|---|---|---|\n"
	blocks := ""
	var add func(t reflect.Type, path string)
	add = func(t reflect.Type, path string) {
		for field := range t.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "" || key == "-" {
				continue
			}
			value, inner := describe(field.Type, field.Tag)
			table += fmt.Sprintf("| `%s` | %s | %s |\n", path+key, value, strings.NewReplacer("|", `\|`, "*", `\*`).Replace(field.Tag.Get("doc")))
			if inner != nil && prefix == "" {
				blocks += keys(inner, key)
			} else if inner != nil {
				add(inner, path+key+".")
			}
		}
	}
	add(block, "")
	return table + blocks
}

// describe names a key's type, and returns the type of its nested block, if any.
func describe(t reflect.Type, tag reflect.StructTag) (string, reflect.Type) {
	named := map[reflect.Type]string{
		reflect.TypeFor[spec.Size](): "size", reflect.TypeFor[spec.Memory](): "size", reflect.TypeFor[spec.Duration](): "duration",
		reflect.TypeFor[spec.Path](): "path", reflect.TypeFor[spec.Command](): "list, or text",
	}
	if name := named[t]; name != "" {
		return name, nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem(), tag)
	case reflect.Slice, reflect.Array:
		item, inner := describe(t.Elem(), tag)
		return "list of " + item, inner
	case reflect.Map:
		return "map", nil
	case reflect.Struct:
		return "block", t
	case reflect.Bool:
		return "`true`, `false`", nil
	case reflect.String:
		if choices := tag.Get("enum"); choices != "" {
			return "`" + strings.ReplaceAll(choices, ",", "`, `") + "`", nil
		}
		return "text", nil
	}
	number := "integer"
	if t.Kind() == reflect.Float64 {
		number = "number"
	}
	if least := tag.Get("minimum"); least != "" {
		number += " from " + least
	}
	if most := tag.Get("maximum"); most != "" {
		number += " to " + most
	}
	return number, nil
}
