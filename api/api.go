// Package api is the HTTP and websocket edge of the server: routes,
// authentication, and the translation of errors. It holds no SQL and no decisions.
package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"

	"ringside/server"
	"ringside/spec"
	"ringside/store"
	"ringside/web"
)

// Prefix is where the REST routes live.
const Prefix = "/api/v1"

// edge routes requests to a server. It is huma's adapter for gin.
type edge struct {
	*gin.Engine
	huma     huma.API
	server   *server.Server
	requests *prometheus.HistogramVec
}

func init() { gin.SetMode(gin.ReleaseMode) }

// Handler serves the API and the dashboard.
func Handler(s *server.Server) http.Handler { return newEdge(s) }

func newEdge(s *server.Server) *edge {
	e := &edge{Engine: gin.New(), server: s}
	e.HandleMethodNotAllowed = true
	e.huma = huma.NewAPI(openAPIConfig(), e)
	e.addSessionRoutes()
	e.addRunRoutes()
	e.addGroupRoutes()
	e.addBatchJobRoutes()
	e.addScheduleRoutes()
	e.addLogRoutes()
	e.addSpecRoutes()
	e.addResultRoutes()
	e.addLiveRoutes()
	e.addFileRoutes()
	e.addNodeRoutes()
	e.addHealthRoutes()
	e.addStreamRoute()
	e.addAdminRoutes()
	e.addBackupRoute()
	e.addPrometheusRoute()
	e.addPprofRoutes()
	e.addSecretRoutes()
	e.addWebhookRoutes()
	e.addQuotaRoutes()
	e.addUsageRoutes()
	e.addExecSessionRoutes()
	e.addStepRoutes()
	e.addChannelRoutes()
	e.addWorkerRoutes()
	e.addCheckpointRoutes()
	e.addKeptRoutes()
	e.addUpdateRoute()
	e.addLimitRoutes()
	finishOpenAPI(e.huma.OpenAPI())

	e.GET("/healthz", e.health)
	e.GET(Prefix+"/openapi.json", func(c *gin.Context) { c.JSON(http.StatusOK, e.huma.OpenAPI()) })
	e.GET("/signin", e.followLink)
	e.NoMethod(e.refuse(http.StatusMethodNotAllowed))
	dashboard := web.Handler()
	noRoute := e.refuse(http.StatusNotFound)
	e.NoRoute(func(c *gin.Context) {
		if strings.HasPrefix(c.Request.URL.Path, "/api/") {
			noRoute(c)
			return
		}
		c.Status(http.StatusOK) // gin has already set 404.
		dashboard.ServeHTTP(c.Writer, c.Request)
	})
	return e
}

func (e *edge) health(c *gin.Context) {
	if err := e.server.Store.Ping(c.Request.Context()); err != nil {
		e.server.Log.Error("the database does not answer", "error", err)
		writeProblem(c.Writer, newProblem(http.StatusServiceUnavailable, "the database does not answer"))
		return
	}
	c.JSON(http.StatusOK, gin.H{"status": "ok"})
}

// refuse answers a request that matches no route. A caller with no token gets 401, and so cannot probe for routes.
func (e *edge) refuse(status int) gin.HandlerFunc {
	return func(c *gin.Context) {
		if e.admit(c, policy{roles: everyRole}) {
			writeProblem(c.Writer, newProblem(status, "there is no route %s %.200s; see %s/openapi.json", c.Request.Method, c.Request.URL.Path, Prefix))
		}
	}
}

// route describes one operation.
type route struct {
	id, method, path, summary string // path is below Prefix
	status                    int    // on success; default 200, or 204 with no body
	policy
	// unaudited leaves a change out of the audit record, because it is only data.
	unaudited bool
	// request and response describe a body that the handler reads or writes itself.
	request  *huma.RequestBody
	response *huma.Response
}

const routeKey = "route"

// add registers a route whose input and output huma reads, writes and documents.
func add[In, Out any](e *edge, r route, handle func(context.Context, *In) (*Out, error)) {
	op := huma.Operation{
		OperationID: r.id, Method: r.method, Path: Prefix + r.path, Summary: r.summary, Description: r.describe(),
		DefaultStatus: r.status, Hidden: strings.HasPrefix(r.path, "/worker/"),
		MaxBodyBytes: -1, BodyReadTimeout: -1, // admit enforces both.
		Metadata: map[string]any{routeKey: r},
	}
	if r.response != nil {
		op.Responses = map[string]*huma.Response{"200": r.response}
	}
	if r.roles != nil {
		op.Security = []map[string][]string{{"token": {}}}
	}
	audited := r.method != http.MethodGet && !r.unaudited && !op.Hidden
	huma.Register(e.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		if call := callOf(ctx); audited && call.token != nil {
			ctx = store.Audited(ctx, store.Change{UserName: call.token.UserName, TokenName: call.token.Name, Action: r.id,
				Target: strings.TrimPrefix(call.request.URL.Path, Prefix)})
		}
		out, err := handle(ctx, in)
		if err != nil {
			return nil, e.translate(ctx, err)
		}
		return out, nil
	})
}

// Handle implements [huma.Adapter]. Every operation passes through here, so none
// can be reached without its policy.
func (e *edge) Handle(op *huma.Operation, handle func(huma.Context)) {
	r := op.Metadata[routeKey].(route)
	if r.request != nil {
		// This is set only after registration, or huma would read the body before the handler can.
		op.RequestBody = r.request
	}
	path := strings.NewReplacer("artifacts/{name}", "artifacts/*name", "{", ":", "}", "").Replace(op.Path)
	e.Engine.Handle(op.Method, path, func(c *gin.Context) {
		defer e.observe(c, r.id, time.Now())
		if e.admit(c, r.policy) {
			handle(humagin.NewContext(op, c))
		}
	})
}

// body is the output of a route that answers with JSON.
type body[T any] struct{ Body T }

func reply[T any](value T, err error) (*body[T], error) { return &body[T]{value}, err }

// raw is the output of a route that writes its own answer.
func raw(write func(http.ResponseWriter, *http.Request)) (*huma.StreamResponse, error) {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		c := humagin.Unwrap(ctx)
		write(c.Writer, c.Request)
	}}, nil
}

var (
	everyRole = []spec.Role{spec.RoleAdmin, spec.RoleMember, spec.RoleViewer, spec.RoleWorker}
	readers   = []spec.Role{spec.RoleAdmin, spec.RoleMember, spec.RoleViewer}
	writers   = []spec.Role{spec.RoleAdmin, spec.RoleMember}
	admins    = []spec.Role{spec.RoleAdmin}
	workers   = []spec.Role{spec.RoleAdmin, spec.RoleWorker}
)
