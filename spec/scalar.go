package spec

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// setScalar stores a single value in v and checks it against its tags. An error
// continues a sentence that starts with the value, as in `"1.5" is not a whole number`.
func setScalar(node *yaml.Node, v reflect.Value, tag reflect.StructTag) error {
	if err := parseScalar(node.Value, v); err != nil {
		return err
	}
	switch {
	case v.Kind() == reflect.String:
		return checkText(v.String(), tag)
	case v.CanInt():
		return checkRange(float64(v.Int()), tag)
	case v.CanFloat():
		return checkRange(v.Float(), tag)
	}
	return nil
}

// parseScalar reads text by the type that the key has, not the one that YAML
// would guess, so that 1.10 stays 1.10 in env and 1e-6 is a number in lr.
func parseScalar(text string, v reflect.Value) error {
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(text))
	}
	digits := strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			v.SetBool(true)
		case "false", "no", "off", "0":
			v.SetBool(false)
		default:
			return errors.New("is neither true nor false; use one of them")
		}
	case reflect.Float64:
		f, err := strconv.ParseFloat(digits, 64)
		if err != nil || !Float(f).IsFinite() {
			return errors.New("is not a finite number; use one such as 0.001 or 1e-3")
		}
		v.SetFloat(f)
	default:
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			f, err := strconv.ParseFloat(digits, 64)
			if err != nil || f != math.Trunc(f) || math.Abs(f) > maxStep {
				return errors.New("is not a whole number; use one such as 2")
			}
			n = int64(f)
		}
		v.SetInt(n)
	}
	return nil
}

func checkText(text string, tag reflect.StructTag) error {
	if strings.ContainsRune(text, 0) {
		return errors.New("holds a NUL character; remove it")
	}
	if limit, err := strconv.Atoi(tag.Get("maxLength")); err == nil && utf8.RuneCountInString(text) > limit {
		return fmt.Errorf("is too long; use at most %d characters", limit)
	}
	enum, limited := tag.Lookup("enum")
	choices := strings.Split(enum, ",")
	if !limited || slices.Contains(choices, text) {
		return nil
	}
	if choice := nearest(text, choices); choice != "" {
		return fmt.Errorf("is not supported; did you mean %s? Use %s", choice, orList(choices))
	}
	return fmt.Errorf("is not supported; use %s", orList(choices))
}

func checkRange(n float64, tag reflect.StructTag) error {
	if least, err := strconv.ParseFloat(tag.Get("minimum"), 64); err == nil && n < least {
		return fmt.Errorf("is too small; use at least %s", tag.Get("minimum"))
	}
	if most, err := strconv.ParseFloat(tag.Get("maximum"), 64); err == nil && n > most {
		return fmt.Errorf("is too large; use at most %s", tag.Get("maximum"))
	}
	return nil
}
