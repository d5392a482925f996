package amqp

import (
	"errors"

	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
	"github.com/sluicemq/sluice/protocols/listener"
)

var closeOk = wire.Begin(nil, 0, wire.ConnectionCloseOk).End()

// A methodError is a refusal with the method that caused it, which connection.close names.
type methodError struct {
	error
	method wire.Method
}

func (e methodError) Unwrap() error { return e.error }

// CloseFrame implements listener.Handler. Whatever was not caused by a frame, such as a
// stop or a deleted user, has the reply code 320.
func (c *connection) CloseFrame(err error) []byte {
	if errors.Is(err, listener.ErrClientClosed) {
		return closeOk
	}
	if failed, ok := errors.AsType[methodError](err); ok {
		if protocolErr := asProtocolError(err); protocolErr != nil {
			return protocolErr.AppendClose(nil, 0, failed.method)
		}
	}
	return wire.Errorf(wire.ConnectionForced, "%v", err).AppendClose(nil, 0, 0)
}

// RefusalFrame implements listener.Handler.
func (c *connection) RefusalFrame(err error) []byte {
	if code := refusal.CodeOf(err); code == refusal.NotFound || code == refusal.Forbidden {
		err = wire.Errorf(wire.NotAllowed, "%v", err) // RabbitMQ's answer to connection.open
	}
	return c.CloseFrame(methodError{err, c.method})
}

var replyCodes = map[refusal.Code]wire.Code{
	refusal.NotFound:    wire.NotFound,
	refusal.Forbidden:   wire.AccessRefused,
	refusal.Locked:      wire.ResourceLocked,
	refusal.Invalid:     wire.PreconditionFailed,
	refusal.TooLarge:    wire.PreconditionFailed,
	refusal.Full:        wire.PreconditionFailed,
	refusal.NoSpace:     wire.ResourceError,
	refusal.Unavailable: wire.ConnectionForced,
}

// asProtocolError returns the reply for the codec's or the broker's error, and nil for any other.
func asProtocolError(err error) *wire.Error {
	if _, unsupported := errors.AsType[refusal.Unsupported](err); unsupported {
		return &wire.Error{Code: wire.NotImplemented, Reason: err.Error()}
	}
	if code := refusal.CodeOf(err); code != 0 {
		return &wire.Error{Code: replyCodes[code], Reason: err.Error()}
	}
	protocolErr, _ := errors.AsType[*wire.Error](err)
	return protocolErr
}
