package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/internal/archive"
)

var statusOfCode = map[refusal.Code]int{
	refusal.NotFound:    http.StatusNotFound,
	refusal.Forbidden:   http.StatusForbidden,
	refusal.Locked:      http.StatusConflict,
	refusal.Invalid:     http.StatusUnprocessableEntity,
	refusal.TooLarge:    http.StatusRequestEntityTooLarge,
	refusal.Full:        http.StatusInsufficientStorage,
	refusal.NoSpace:     http.StatusInsufficientStorage,
	refusal.Unavailable: http.StatusServiceUnavailable,
}

// CodeOfStatus returns the first of the broker's codes that is answered with this status, or 0.
func CodeOfStatus(status int) refusal.Code {
	for _, code := range slices.Sorted(maps.Keys(statusOfCode)) {
		if statusOfCode[code] == status {
			return code
		}
	}
	return 0
}

// ErrStopping answers a request that a stop has cut short.
var ErrStopping = Errorf(http.StatusServiceUnavailable, "the hub is stopping")

// Errorf returns an error that is answered with this status.
func Errorf(status int, format string, args ...any) error {
	return huma.NewError(status, fmt.Sprintf(format, args...))
}

// Invalid returns the error for a parameter with a bad value.
func Invalid(parameter string, err error) error {
	return Errorf(http.StatusUnprocessableEntity, "%s: %v", parameter, err)
}

// Problem gives a broker's refusal its HTTP status, and leaves other errors alone.
func Problem(err error) error {
	if refusal.Deferred(err) {
		return huma.Error503ServiceUnavailable(err.Error())
	}
	if status, refused := statusOfCode[refusal.CodeOf(err)]; refused {
		return huma.NewError(status, err.Error())
	}
	return err
}

// StatusOf returns the status for a broker's refusal, or for a fault in an uploaded file of messages.
func StatusOf(err error) int {
	problem, hasStatus := errors.AsType[huma.StatusError](Problem(err))
	_, inFile := errors.AsType[*archive.Fault](err)
	switch {
	case hasStatus:
		return problem.GetStatus()
	case errors.Is(err, archive.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case inFile:
		return http.StatusUnprocessableEntity
	case errors.Is(err, io.ErrUnexpectedEOF):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// WriteProblem answers with an RFC 9457 problem, as huma does for a handler's error.
func WriteProblem(w http.ResponseWriter, err error) {
	problem, ok := errors.AsType[huma.StatusError](Problem(err))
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
