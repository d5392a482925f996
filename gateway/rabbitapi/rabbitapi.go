// Package rabbitapi answers the parts of RabbitMQ's management API that autoscalers and checks read:
// HTTP in, package manage out. It owns RabbitMQ's paths, fields and statuses, and checks no right
// itself. The routes are the promise; the package is not API.
package rabbitapi

import (
	"fmt"
	"net/http"

	"github.com/sluicemq/sluice/gateway/internal/forward"
	"github.com/sluicemq/sluice/gateway/internal/login"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/httpapi"
)

// nodeName stands for the node and the cluster alike.
const nodeName = "sluice"

// Register adds the routes under /api/.
func Register(mux *http.ServeMux, manager *manage.Manager, logins *login.Authenticator) {
	s := server{manager, logins}
	mux.HandleFunc("GET /api/overview", s.serve(getOverview))
	mux.HandleFunc("GET /api/queues", s.serve(getQueues))
	mux.HandleFunc("GET /api/queues/", s.serve(getQueues))
}

// Join lets the other nodes of a cluster ask for this one's part of an answer. Call it after the manager's Join.
func Join(manager *manage.Manager) {
	overviewFanOut.Serve(manager)
	queuesFanOut.Serve(manager)
}

type server struct {
	manager *manage.Manager
	logins  *login.Authenticator
}

// serve runs read on the node that serves the path's virtual host, and answers with the JSON that it returns.
func (s server) serve(read func(*http.Request, *manage.Operator) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		o, err := s.logins.Admit(r)
		if err != nil {
			writeError(w, err)
			return
		}
		vhost, _ := queuePath(r)
		answered := forward.ToServingNode(httpapi.NewCall(s.manager.Stopping(), w, r), o, vhost)
		if answered {
			return
		}
		body, err := read(r, o)
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // only the client could be told
	}
}

func writeError(w http.ResponseWriter, err error) {
	switch manage.CodeOf(err) {
	case manage.NotFound:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, `{"error":"Object Not Found","reason":"Not Found"}`)
		return
	case manage.Forbidden:
		err = httpapi.Errorf(http.StatusForbidden, "%v", err)
	case manage.Unavailable:
		err = httpapi.Errorf(http.StatusServiceUnavailable, "%v", err)
	}
	httpapi.WriteProblem(w, err)
}
