package command

import (
	"errors"
	"net/http"
)

// Exit codes other than 0.
const (
	ExitFailed      = 1
	ExitUsage       = 2
	ExitUnreachable = 3
	ExitDenied      = 4
	ExitNotFound    = 5
	ExitConflict    = 6
)

// A refused is an error that the hub answered with.
type refused struct {
	error
	status int
}

// ExitCode tells a script what kind of error err is.
func ExitCode(err error) int {
	if errors.Is(err, ErrUnreachable) {
		return ExitUnreachable
	}
	switch answer, _ := errors.AsType[refused](err); answer.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return ExitDenied
	case http.StatusNotFound:
		return ExitNotFound
	case http.StatusConflict, http.StatusPreconditionFailed:
		return ExitConflict
	}
	return ExitFailed
}
