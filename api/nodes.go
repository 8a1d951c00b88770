package api

import (
	"context"
	"net/http"
	"slices"

	"ringside/spec"
	"ringside/store"
)

func (e *edge) addNodeRoutes() {
	add(e, route{id: "listNodes", method: http.MethodGet, path: "/nodes", summary: "List nodes by name", policy: policy{roles: readers}}, e.listNodes)
	add(e, route{id: "deleteNode", method: http.MethodDelete, path: "/nodes/{name}", summary: "Forget a node that is lost", policy: policy{roles: admins}},
		func(ctx context.Context, in *NodePath) (*struct{}, error) {
			return nil, e.server.Nodes.Remove(ctx, in.Name)
		})
	add(e, route{id: "drainNode", method: http.MethodPost, path: "/nodes/{name}/drain", summary: "Keep new runs off a node", policy: policy{roles: admins}}, e.drainNode)
	add(e, route{id: "resumeNode", method: http.MethodPost, path: "/nodes/{name}/resume", summary: "Let a drained node take runs again", policy: policy{roles: admins}},
		func(ctx context.Context, in *NodePath) (*body[spec.Node], error) {
			return reply(e.server.Nodes.Resume(ctx, in.Name, callOf(ctx).token.UserName))
		})
}

// NodePath names the node that a route is about.
type NodePath struct {
	Name string `path:"name"`
}

// listNodesInput is [Paging] with a default limit that is large enough for a whole cluster.
type listNodesInput struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"5000" default:"5000"`
	Cursor string `query:"cursor" doc:"The value of next in the previous page."`
}

func (e *edge) listNodes(ctx context.Context, in *listNodesInput) (*body[spec.NodeList], error) {
	nodes, cursor, err := e.server.NodeCache.List(ctx, e.server.Store)
	if err != nil {
		return nil, err
	}
	list := spec.NodeList{Cursor: store.FormatID(cursor)}
	nodes = slices.DeleteFunc(nodes, func(node spec.Node) bool { return node.Name <= in.Cursor })
	list.Nodes, list.Next = trim(nodes, in.Limit, func(last *spec.Node) string { return last.Name })
	return reply(list, nil)
}

type drainInput struct {
	NodePath
	Reason string `query:"reason" maxLength:"500" doc:"Shown with the node, and in the reason of runs that wait for it. Without one, a node that is drained already keeps its own."`
}

func (e *edge) drainNode(ctx context.Context, in *drainInput) (*body[spec.Node], error) {
	return reply(e.server.Nodes.Drain(ctx, in.Name, callOf(ctx).token.UserName, in.Reason))
}
