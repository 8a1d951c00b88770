package summary

import (
	"reflect"
	"strings"

	"ringside/wire"
	"ringside/worker/mask"
)

// maxTextBytes bounds each text in a summary.
const maxTextBytes = 1024

// clean returns a copy of a summary in which every text is masked, bounded and valid UTF-8.
// It goes by reflection, so that a new field of a report cannot be overlooked.
func clean(summary wire.NodeSummary, secrets map[string]string) wire.NodeSummary {
	return cleaner{mask.New(secrets)}.copy(reflect.ValueOf(summary)).Interface().(wire.NodeSummary)
}

type cleaner struct{ masker mask.Masker }

func (c cleaner) text(text string) string {
	text = c.masker.Text(text)
	if len(text) > maxTextBytes {
		text = text[:maxTextBytes] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

func (c cleaner) copy(from reflect.Value) reflect.Value {
	if from.IsZero() || from.Type() == reflect.TypeFor[wire.Liveness]() {
		return from
	}
	to := reflect.New(from.Type()).Elem()
	switch from.Kind() {
	case reflect.String:
		to.SetString(c.text(from.String()))
	case reflect.Pointer:
		to.Set(reflect.New(from.Type().Elem()))
		to.Elem().Set(c.copy(from.Elem()))
	case reflect.Slice:
		to.Set(reflect.MakeSlice(from.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			to.Index(i).Set(c.copy(from.Index(i)))
		}
	case reflect.Map:
		to.Set(reflect.MakeMap(from.Type()))
		for key, value := range from.Seq2() {
			to.SetMapIndex(c.copy(key), c.copy(value))
		}
	case reflect.Struct:
		for i := range from.NumField() {
			if to.Field(i).CanSet() {
				to.Field(i).Set(c.copy(from.Field(i)))
			}
		}
	default:
		return from
	}
	return to
}
