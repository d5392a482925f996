package rabbitapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/httpapi"
)

// A failure is an error as RabbitMQ words it.
type failure struct {
	status int
	Kind   string `json:"error"`
	Reason string `json:"reason"`
}

func (f *failure) Error() string { return f.Reason }

// errNotFound cannot name what is missing, since clients compare it exactly.
var errNotFound = &failure{http.StatusNotFound, "Object Not Found", "Not Found"}

func badRequest(format string, args ...any) error {
	return &failure{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

// notAuthorised is for a user who lacks a tag or a right.
func notAuthorised(reason string) error {
	return &failure{http.StatusUnauthorized, "not_authorised", reason}
}

// namingTheMissing is for a request that makes or sends something, where RabbitMQ says what it has not found.
func namingTheMissing(answer handler) handler {
	return func(c *call) error {
		err := answer(c)
		if manage.CodeOf(err) == manage.NotFound {
			return &failure{http.StatusNotFound, "not_found", err.Error()}
		}
		return err
	}
}

// loginFailure has RabbitMQ's other spelling.
func loginFailure(err error) error {
	if httpapi.StatusOf(err) == http.StatusUnauthorized {
		return &failure{http.StatusUnauthorized, "not_authorized", err.Error()}
	}
	return err
}

// failureOf translates the errors of package manage, and those that have an HTTP status.
func failureOf(err error) *failure {
	if worded, is := errors.AsType[*failure](err); is {
		return worded
	}
	status := httpapi.StatusOf(err)
	switch manage.CodeOf(err) {
	case manage.NotFound:
		return errNotFound
	case manage.Forbidden:
		return failureOf(notAuthorised(err.Error()))
	case manage.Invalid, manage.Conflict, manage.Exists, manage.Expired, manage.TooLarge, manage.Full:
		return failureOf(badRequest("%v", err))
	case manage.Unavailable:
		status = http.StatusServiceUnavailable
	}
	return &failure{status, http.StatusText(status), err.Error()}
}

func (c *call) writeError(err error) {
	f := failureOf(err)
	if f.status == http.StatusMisdirectedRequest {
		httpapi.WriteProblem(c.Response, err) // it is for the node that forwarded the request
		return
	}
	if f.Kind == "not_authorized" {
		c.Response.Header().Set("WWW-Authenticate", `Basic realm="Sluice", charset="UTF-8"`)
	}
	body, _ := json.Marshal(f) // text cannot fail
	c.writeBody(f.status, body)
}
