package api

import (
	"context"
	"io"
	"io/fs"
	"net/http"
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
	add(e, route{id: "offerNodes", method: http.MethodPost, path: "/node-offers", summary: "Find the nodes and GPUs that a run could take whole, and run nothing", unaudited: true,
		policy: policy{roles: writers, maxBody: spec.MaxDocumentBytes}}, e.offerNodes)
}

func listExamples(context.Context, *struct{}) (*body[spec.ExampleList], error) {
	var list spec.ExampleList
	err := fs.WalkDir(examples.Specs, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := examples.Specs.ReadFile(path)
		if err != nil {
			return err
		}
		list.Examples = append(list.Examples, spec.Example{Name: strings.TrimSuffix(path, ".yaml"), Text: string(text)})
		return nil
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
	return reply(e.server.Review(ctx, call.token, data))
}

func (e *edge) offerNodes(ctx context.Context, in *body[spec.NodeChoice]) (*body[spec.NodeOffer], error) {
	return reply(e.server.OfferNodes(ctx, in.Body))
}
