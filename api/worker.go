package api

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
	"github.com/gorilla/websocket"

	"ringside/server/rendezvous"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const attemptRoot = "/worker/attempts/{attempt}"

// AttemptPath names the attempt that a worker's route is about.
type AttemptPath struct {
	Attempt string `path:"attempt"`
}

// addWorkerRoutes adds the routes that package wire describes. They are left out
// of the OpenAPI document, since only our own worker is meant to call them.
func (e *edge) addWorkerRoutes() {
	add(e, route{id: "connectWorker", method: http.MethodGet, path: strings.TrimPrefix(wire.ConnectPath, Prefix), policy: policy{roles: workers}},
		func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
			return raw(func(w http.ResponseWriter, r *http.Request) {
				e.upgrade(w, r, upgrader, nil, func(valid context.Context, conn *websocket.Conn) { e.server.Fleet.Serve(ctx, valid, conn) })
			})
		})
	add(e, route{id: "putKey", method: http.MethodPut, path: attemptRoot + wire.KeysPath, policy: policy{roles: workers, maxBody: wire.MaxValueBytes}}, e.putKey)
	add(e, route{id: "awaitKeys", method: http.MethodGet, path: attemptRoot + wire.KeysPath, policy: policy{roles: workers}}, e.awaitKeys)
	add(e, route{id: "pinImage", method: http.MethodPost, path: attemptRoot + wire.ImagePath, policy: policy{roles: workers}}, e.pinImage)
	add(e, route{id: "putArtifact", method: http.MethodPut, path: attemptRoot + wire.ArtifactsPath, policy: policy{roles: workers, maxBody: wire.MaxArtifactBytes}}, e.putArtifact)
}

type putKeyInput struct {
	AttemptPath
	Key string `query:"key" required:"true"`
}

func (e *edge) putKey(ctx context.Context, in *putKeyInput) (*struct{}, error) {
	if len(in.Key) > wire.MaxKeyBytes {
		return nil, spec.InvalidField("key", "is longer than %d bytes", wire.MaxKeyBytes)
	}
	value, err := io.ReadAll(callOf(ctx).request.Body)
	if err != nil {
		return nil, err
	}
	return nil, rendezvous.Put(ctx, e.server.Store, in.Attempt, in.Key, value)
}

type awaitKeysInput struct {
	AttemptPath
	Prefix string `query:"prefix"`
	Count  int    `query:"count" minimum:"0"`
	WaitMS int32  `query:"wait_ms" minimum:"0"`
}

func (e *edge) awaitKeys(ctx context.Context, in *awaitKeysInput) (*body[wire.Keys], error) {
	values, err := rendezvous.Await(ctx, e.server.Store, in.Attempt, in.Prefix, in.Count, longPoll(in.WaitMS))
	return reply(wire.Keys{Values: values}, err)
}

type putArtifactInput struct {
	AttemptPath
	Node string `query:"node" required:"true"`
	Name string `query:"name" required:"true"`
}

func (e *edge) putArtifact(ctx context.Context, in *putArtifactInput) (*struct{}, error) {
	return nil, e.server.Ingest.Artifact(ctx, in.Attempt, in.Node, in.Name, callOf(ctx).request.Body)
}

// confineWorker limits a worker to its own attempts and their inputs.
// Nodes may share a token, so [wire.WorkerHeader] identifies the worker.
func (e *edge) confineWorker(c *gin.Context) error {
	attempt := c.Param("attempt")
	ref := c.Param("ref")
	if attempt == "" && ref == "" {
		return nil
	}
	node, id, _ := strings.Cut(c.GetHeader(wire.WorkerHeader), "/")
	own, err := store.Get(c.Request.Context(), e.server.Store, func(r store.Reader) (bool, error) {
		if ref != "" {
			return r.WorkerNeeds(node, id, ref)
		}
		return r.WorkerHolds(node, id, attempt)
	})
	if err != nil {
		return err
	}
	if !own || c.DefaultQuery("node", node) != node {
		return newProblem(http.StatusNotFound, "this worker has no run that this belongs to")
	}
	return nil
}
