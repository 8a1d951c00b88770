package trainlog

import (
	"bytes"
	"strings"

	"ringside/spec"
)

// readCOCO takes a line of pycocotools' summary, and reports whether it was one. The names are such as AP, AP50, AP_small and AR@10.
//
//	Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.372
func (r *Reader) readCOCO(text []byte, emit Emit) bool {
	title, rest, found := bytes.Cut(text, []byte(") @[ IoU="))
	if !found {
		return false
	}
	parts := strings.FieldsFunc(string(rest), func(c rune) bool { return strings.ContainsRune(" |=]", c) })
	if len(parts) != 6 {
		return true
	}
	overlap, area, detections := parts[0], parts[2], parts[4]
	name := string(title[bytes.LastIndexByte(title, '(')+1:])
	if !strings.Contains(overlap, ":") {
		name += strings.TrimPrefix(overlap, "0.")
	}
	if area != "all" {
		name += "_" + area
	} else if name == "AR" {
		name += "@" + detections
	}
	// It prints -1 where there are no objects of that size.
	if number, isNumber := numeric(parts[5]); isNumber && number >= 0 && spec.ValidSeriesName(name) {
		emit(name, spec.SourceInferred, spec.Point{Step: r.now(), Value: spec.Float(number)})
	}
	return true
}
