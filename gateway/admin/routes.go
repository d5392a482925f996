package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/scalar"
)

// api returns the handler of everything under api.Prefix. Each group of routes
// is registered from a file of its own.
func (s *Server) api() http.Handler {
	settings := huma.DefaultConfig("Sluice", s.version)
	settings.DocsPath, settings.SchemasPath, settings.CreateHooks = "", "", nil
	settings.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	settings.RejectUnknownQueryParameters = true
	settings.Servers = []*huma.Server{{URL: api.Prefix}}
	settings.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"basic":  {Type: "http", Scheme: "basic"},
		"bearer": {Type: "http", Scheme: "bearer"},
	}
	settings.Security = []map[string][]string{{"basic": {}}, {"bearer": {}}}

	mux := http.NewServeMux()
	routes := humago.NewWithPrefix(mux, api.Prefix, settings)
	routes.UseMiddleware(s.admit)
	s.registerStatus(routes)
	s.registerSend(routes)
	registerBrowse(routes)
	s.registerMessageChanges(routes)
	registerExport(routes)
	s.registerImport(routes)
	registerBatch(routes)
	s.registerEvents(routes)
	s.registerReceivers(routes)
	s.registerFlows(routes)
	registerCopies(routes)
	s.registerTokens(routes)
	s.registerStatistics(routes)
	s.registerDefinitions(routes)
	s.registerRouting(routes)
	s.registerClients(routes)
	s.registerTransactions(routes)
	s.registerPauses(routes)
	s.registerRecords(routes)
	s.registerEncryption(routes)
	s.registerCommunity(routes)
	s.registerHub(routes)
	s.registerCluster(routes)
	return mux
}

// A call is what every route knows of its request.
type call struct {
	caller
	hub     *Hub
	request *http.Request
	control *http.ResponseController

	peers    *peers // nil on a single node
	stopping context.Context
}

// newCall returns a call that has neither hub nor caller yet.
func (s *Server) newCall(w http.ResponseWriter, r *http.Request) *call {
	return &call{request: r, control: http.NewResponseController(w), peers: s.peers.Load(), stopping: s.stopping}
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

var sameOrigin = http.NewCrossOriginProtection()

// admit stands before every route.
func (s *Server) admit(ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	c := s.newCall(w, r)
	var err error
	if sameOrigin.Check(r) != nil {
		err = huma.Error403Forbidden("the request comes from a page of another origin")
	} else if _, malformed := url.ParseQuery(r.URL.RawQuery); malformed != nil {
		// net/url would drop the parameter, such as a selector, without a word.
		err = huma.Error400BadRequest("the query is malformed; write % as %25 and ; as %3B")
	} else if c.hub, err = s.published(); err != nil {
		err = notReady(r, err)
	} else if c.caller, err = s.authenticate(r); err != nil && r.Header.Get("X-Requested-With") != "" {
		// A Basic challenge would open the browser's own dialog over the page that asked.
		w.Header().Set("WWW-Authenticate", `Bearer realm="Sluice"`)
	}
	if err == nil {
		err = c.checkShare()
	}
	if err != nil {
		writeProblem(w, err)
	} else if !s.direct(w, c, ctx.Operation()) {
		next(huma.WithValue(ctx, callKey{}, c))
	}
}

// writeProblem answers as the routes do, with an RFC 9457 problem.
func writeProblem(w http.ResponseWriter, err error) {
	problem, ok := errors.AsType[huma.StatusError](err)
	if !ok {
		problem = huma.Error500InternalServerError(err.Error())
	}
	if problem.GetStatus() == http.StatusUnauthorized && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", `Basic realm="Sluice", charset="UTF-8"`)
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.GetStatus())
	_ = json.NewEncoder(w).Encode(problem) // only the client could be told
}

// connect attaches the caller to a virtual host.
func (c *call) connect(vhost string) (*broker.Conn, error) {
	conn, err := c.hub.Broker.Connect(broker.ConnOptions{Host: vhost, User: c.user, Protocol: "http", Remote: c.from.String(), Node: c.node(), Relayed: fromPeer(c.request)})
	return conn, problemOf(err)
}

var statusOfCode = map[broker.Code]int{
	broker.NotFound:    http.StatusNotFound,
	broker.Forbidden:   http.StatusForbidden,
	broker.Locked:      http.StatusConflict,
	broker.Invalid:     http.StatusUnprocessableEntity,
	broker.TooLarge:    http.StatusRequestEntityTooLarge,
	broker.Full:        http.StatusInsufficientStorage,
	broker.NoSpace:     http.StatusInsufficientStorage,
	broker.Unavailable: http.StatusServiceUnavailable,
}

var statusOfSpecCode = map[spec.Code]int{
	spec.Invalid:     http.StatusUnprocessableEntity,
	spec.NotFound:    http.StatusNotFound,
	spec.Conflict:    http.StatusConflict,
	spec.Exists:      http.StatusPreconditionFailed,
	spec.TooMany:     http.StatusInsufficientStorage,
	spec.Unavailable: http.StatusServiceUnavailable,
}

func statusOfRefusal(err error) (status int, refused bool) {
	if code := spec.CodeOf(err); code != 0 {
		return statusOfSpecCode[code], true
	}
	if broker.Deferred(err) {
		return http.StatusServiceUnavailable, true
	}
	status, refused = statusOfCode[broker.CodeOf(err)]
	return status, refused
}

// problemOf gives a refusal by the broker or the configuration its HTTP status, and leaves other errors alone.
func problemOf(err error) error {
	if status, ok := statusOfRefusal(err); ok {
		return huma.NewError(status, err.Error())
	}
	return err
}

func invalid(parameter string, err error) error {
	return huma.Error422UnprocessableEntity(parameter + ": " + err.Error())
}

type answer[T any] struct{ Body T }

// InVHost is embedded in the input of every route that concerns a virtual host.
// It is a query parameter because names such as / do not survive in a path.
type InVHost struct {
	VHost string `query:"vhost" default:"/" maxLength:"255" doc:"The virtual host."`
}

// A duration is a parameter written as in the configuration.
type duration struct {
	value time.Duration
	set   bool
}

func (d *duration) UnmarshalText(text []byte) (err error) {
	d.value, err = scalar.ParseDuration(string(text))
	d.set = true
	return err
}
