package client

import (
	"errors"

	wire "github.com/sluicemq/sluice/internal/wire/native"
)

// What a hub can refuse a request with, for errors.Is. The error itself has the
// hub's own words. After any of these but ErrUnavailable, nothing has been done.
var (
	ErrNotFound    = errors.New("not found")
	ErrForbidden   = errors.New("not allowed")
	ErrLocked      = errors.New("in use by another client")
	ErrInvalid     = errors.New("not valid")
	ErrTooLarge    = errors.New("too large")
	ErrFull        = errors.New("the queue is full")
	ErrNoSpace     = errors.New("the hub has no space")
	ErrUnavailable = errors.New("the hub is not available")
	ErrRolledBack  = errors.New("the transaction was rolled back")
)

var (
	// ErrClosed is the error of a client, subscription or transaction that the program has ended.
	ErrClosed = errors.New("already closed")
	// ErrConnectionLost is the error of what belonged to a connection and cannot
	// move to the next: a delivery, an open transaction, a browse, a temporary queue.
	ErrConnectionLost = errors.New("the connection to the hub was lost")
	// ErrSettled is the error of settling a delivery twice.
	ErrSettled = errors.New("the delivery is already settled")
)

var kinds = map[wire.Code]error{
	wire.NotFound: ErrNotFound, wire.Forbidden: ErrForbidden, wire.Locked: ErrLocked, wire.Invalid: ErrInvalid, wire.TooLarge: ErrTooLarge,
	wire.Full: ErrFull, wire.NoSpace: ErrNoSpace, wire.Unavailable: ErrUnavailable, wire.RolledBack: ErrRolledBack,
}

type refusal struct {
	kind error
	text string
}

func (r *refusal) Error() string { return r.text }

func (r *refusal) Unwrap() error { return r.kind }

func refusalOf(f *wire.Frame) error { return &refusal{kinds[f.Code], f.Text} }
