package command

import (
	"errors"
	"net/http"
)

// Exit codes other than 0.
const (
	exitFailed      = 1
	ExitUsage       = 2
	exitUnreachable = 3
	exitDenied      = 4
	exitNotFound    = 5
	exitConflict    = 6
)

// A statusError is the hub's refusal, with its HTTP status.
type statusError struct {
	error
	status int
}

// ExitCode tells a script what kind of error err is.
func ExitCode(err error) int {
	if errors.Is(err, errUnreachable) {
		return exitUnreachable
	}
	switch answer, _ := errors.AsType[statusError](err); answer.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitDenied
	case http.StatusServiceUnavailable:
		return exitUnreachable
	case http.StatusNotFound:
		return exitNotFound
	case http.StatusConflict, http.StatusPreconditionFailed:
		return exitConflict
	}
	return exitFailed
}
