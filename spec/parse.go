package spec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"
)

// MaxDocumentBytes bounds a spec file.
const MaxDocumentBytes = 1 << 20

// Document is a valid spec with its defaults filled in, which remembers where
// each key was written.
type Document struct {
	Spec Spec
	// ByAdmin is set by the server if an admin submits the spec. No [Limit] caps it then.
	ByAdmin bool
	// Held and SealedEnv are set by the server for a batch job: whether its runs start out held, and what submit_env stands for.
	Held      bool
	SealedEnv []byte
	at        map[string]position
}

// Errorf reports a fault in field that only the caller can see, such as a file
// that does not exist, at the place where the field was written.
func (d *Document) Errorf(field, format string, args ...any) error {
	return Invalid{d.Fault(field, format, args...)}
}

// Fault is [Document.Errorf] for a caller that collects several.
func (d *Document) Fault(field, format string, args ...any) FieldError {
	p := problems{at: d.at}
	p.add(field, format, args...)
	return p.list[0]
}

// Parse reads one spec from YAML or JSON, lays the overrides over it, fills in
// its defaults and validates it. Any error is an [Invalid].
func Parse(data []byte, overrides ...Override) (*Document, error) {
	draft := ReadDraft(data, overrides...)
	if len(draft.Faults) > 0 {
		return nil, draft.Faults
	}
	return draft.Documents[0], nil
}

// ParseAll is [Parse] for a suite: a file of one or more YAML documents, or a JSON list of specs.
func ParseAll(data []byte, overrides ...Override) ([]*Document, error) {
	draft := ReadSuiteDraft(data, overrides...)
	if len(draft.Faults) > 0 {
		return nil, draft.Faults
	}
	return draft.Documents, nil
}

// ReadDraft is [Parse] for a caller that goes on to look for more faults.
func ReadDraft(data []byte, overrides ...Override) Draft {
	roots, err := readTrees(data)
	if err != nil {
		return unreadable(err)
	}
	if len(roots) > 1 {
		return unreadable(Invalid{{Line: roots[1].Line, Column: roots[1].Column,
			Message: "a second document starts here; send one spec at a time"}})
	}
	d := newDecoder()
	doc := d.parseTree(roots[0], overrides)
	if d.exhausted() {
		return Draft{Faults: d.list}
	}
	return Draft{Documents: []*Document{doc}, Faults: d.list}
}

// ReadSuiteDraft is [ParseAll] for a caller that goes on to look for more faults.
func ReadSuiteDraft(data []byte, overrides ...Override) Draft {
	roots, err := readSuiteTrees(data)
	if err != nil {
		return unreadable(err)
	}
	if len(roots) > maxSuiteSpecs {
		return unreadable(Invalid{{Line: roots[maxSuiteSpecs].Line, Message: fmt.Sprintf("the file has %d specs, over the limit of %d; split it", len(roots), maxSuiteSpecs)}})
	}
	var draft Draft
	expanded, patterns := 0, 0
	for _, root := range roots {
		d := newDecoder()
		doc := d.parseTree(root, overrides)
		draft.Documents = append(draft.Documents, doc)
		for _, fault := range d.list {
			if !slices.Contains(draft.Faults, fault) { // a bad flag is wrong in each document
				draft.Faults = append(draft.Faults, fault)
			}
		}
		if len(draft.Faults) >= maxProblems {
			return Draft{Faults: draft.Faults}
		}
		expanded += MaxExpandedBytes - d.budget
		if expanded > MaxSuiteBytes {
			return unreadable(Invalid{{Line: root.Line, Message: fmt.Sprintf("here the file's specs expand past the limit of %viB in all; split it", Size(MaxSuiteBytes))}})
		}
		if len(d.list) == 0 {
			size, _ := doc.Spec.PatternSize() // those of a valid spec fit
			patterns += size
		}
		if patterns > maxSuitePatternSize {
			return unreadable(Invalid{{Line: root.Line, Message: fmt.Sprintf("here the file's patterns pass the limit of %d instructions in all; split it", maxSuitePatternSize)}})
		}
	}
	return draft
}

// unreadable is the draft of a file in which no spec can be checked.
func unreadable(err error) Draft {
	if invalid, ok := errors.AsType[Invalid](err); ok {
		return Draft{Faults: invalid}
	}
	return Draft{Faults: Invalid{{Message: err.Error()}}}
}

// parseTree leaves its faults in the decoder's list.
func (d *decoder) parseTree(root *yaml.Node, overrides []Override) *Document {
	for _, o := range overrides {
		root = d.override(root, o)
	}
	doc := &Document{at: d.at}
	d.at[""] = d.position(root)
	d.decode(root, reflect.ValueOf(&doc.Spec).Elem(), "", "")
	doc.Spec.fillDefaults()
	d.validateWhatWasRead(&doc.Spec)
	if len(d.list) > 0 {
		doc.Spec.Matrix = nil // only a valid one can be measured
	}
	return doc
}
