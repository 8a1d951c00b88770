package api

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"ringside/examples"
	"ringside/spec"
)

func (e *edge) addSpecRoutes() {
	add(e, route{id: "listExamples", method: http.MethodGet, path: "/examples", summary: "List the example specs", policy: policy{roles: readers}}, listExamples)
	add(e, route{id: "reviewSpec", method: http.MethodPost, path: "/reviews", summary: "Find the errors of a spec or a suite, and run nothing", unaudited: true,
		policy:  policy{roles: writers, maxBody: spec.MaxDocumentBytes},
		request: &huma.RequestBody{Required: true, Content: content(&huma.Schema{Type: "string"}, "application/yaml")},
	}, e.reviewSpec)
}

func listExamples(context.Context, *struct{}) (*body[spec.ExampleList], error) {
	var list spec.ExampleList
	err := fs.WalkDir(examples.Specs, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := examples.Specs.ReadFile(path)
		list.Examples = append(list.Examples, spec.Example{Name: strings.TrimSuffix(path, ".yaml"), Text: string(text)})
		return err
	})
	return reply(list, err)
}

// reviewSpec answers 200 for a spec with errors too: finding them is what was asked.
func (e *edge) reviewSpec(ctx context.Context, _ *struct{}) (*body[spec.Review], error) {
	call := callOf(ctx)
	data, err := io.ReadAll(call.request.Body)
	if err != nil {
		return nil, err
	}
	review := spec.Review{Errors: []spec.FieldError{}, Uploads: []string{}}
	docs, err := spec.ParseAll(data)
	faults := []error{err}
	if err != nil {
		docs = nil
	}
	for _, doc := range docs {
		for _, in := range doc.Spec.Inputs() {
			if path := string(*in.Path); in.Path.IsRelative() {
				faults = append(faults, doc.Errorf(in.Field, "%q is a relative path, which the server cannot read; upload it, or give an absolute path on the nodes", path))
				if !slices.Contains(review.Uploads, path) {
					review.Uploads = append(review.Uploads, path)
				}
			}
		}
		faults = append(faults, e.server.Secrets.Conceal(ctx, call.token.UserName, doc))
	}
	for _, fault := range faults {
		invalid, ok := errors.AsType[spec.Invalid](fault)
		if fault != nil && !ok {
			return nil, fault
		}
		review.Errors = append(review.Errors, invalid...)
	}
	return reply(review, nil)
}
