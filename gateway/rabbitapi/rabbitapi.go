// Package rabbitapi is RabbitMQ's management API: HTTP in, package manage out. It owns RabbitMQ's paths,
// fields and statuses, and the user tag that each route needs. It checks no other right.
// The routes are the promise; the package is not API.
package rabbitapi

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/gateway/internal/login"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

const prefix = "/api/"

// allRoutes has one line for each file's table.
func allRoutes() []route {
	return slices.Concat(
		overviewRoutes,
		nodeRoutes,
		healthRoutes,
		queueRoutes,
		exchangeRoutes,
		bindingRoutes,
		messageRoutes,
		connectionRoutes,
		channelRoutes,
		consumerRoutes,
		userRoutes,
		permissionRoutes,
		vhostRoutes,
		limitRoutes,
		policyRoutes,
		parameterRoutes,
		shovelRoutes,
		definitionRoutes,
	)
}

// New returns a handler that answers under /api/, and leaves the hub's own API and all else to others.
// It goes in front of a ServeMux, which would redirect a path with the default exchange's empty name.
func New(manager *manage.Manager, logins *login.Authenticator, others http.Handler) http.Handler {
	return &server{manager, logins, newRouter(allRoutes()), others}
}

// Join lets the other nodes of a cluster ask for this one's part of an answer. Call it after the manager's Join.
func Join(manager *manage.Manager) {
	overviewFanOut.Serve(manager)
	queuesFanOut.Serve(manager)
	exchangeList.Serve(manager)
	bindingList.Serve(manager)
	connectionList.Serve(manager)
	channelList.Serve(manager)
	consumerList.Serve(manager)
	vhostsFanOut.Serve(manager)
}

type server struct {
	manager *manage.Manager
	logins  *login.Authenticator
	router  router
	others  http.Handler
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, prefix) || strings.HasPrefix(r.URL.Path, api.Prefix) {
		s.others.ServeHTTP(w, r)
		return
	}
	c := &call{Call: httpapi.NewCall(s.manager.Stopping(), w, r)}
	if err := s.serve(c); err != nil {
		c.writeError(err)
	}
}

func (s *server) serve(c *call) (err error) {
	found, err := s.router.find(c)
	if err != nil {
		return err
	}
	if err := c.CheckOrigin(c.Request.Method); err != nil {
		return err
	}
	c.operator, err = s.logins.Admit(c.Request)
	if err != nil {
		return loginFailure(err)
	}
	if err := found.needs.check(c.operator.User); err != nil {
		return err
	}
	c.query, err = url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		// net/url would drop the parameter, such as if-empty, without a word.
		return badRequest("the query is malformed; write %% as %%25 and ; as %%3B")
	}
	return found.answer(c)
}
