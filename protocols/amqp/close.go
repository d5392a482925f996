package amqp

import (
	"errors"

	"github.com/sluicemq/sluice/core/broker"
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
	if code := broker.CodeOf(err); code == broker.NotFound || code == broker.Forbidden {
		err = wire.Errorf(wire.NotAllowed, "%v", err) // RabbitMQ's answer to connection.open
	}
	return c.CloseFrame(methodError{err, c.method})
}

var replyCodes = map[broker.Code]wire.Code{
	broker.NotFound:    wire.NotFound,
	broker.Forbidden:   wire.AccessRefused,
	broker.Locked:      wire.ResourceLocked,
	broker.Invalid:     wire.PreconditionFailed,
	broker.TooLarge:    wire.PreconditionFailed,
	broker.Full:        wire.PreconditionFailed,
	broker.NoSpace:     wire.ResourceError,
	broker.Unavailable: wire.ConnectionForced,
}

// asProtocolError returns the reply for the codec's or the broker's error, and nil for any other.
func asProtocolError(err error) *wire.Error {
	if code := broker.CodeOf(err); code != 0 {
		return &wire.Error{Code: replyCodes[code], Reason: err.Error()}
	}
	protocolErr, _ := errors.AsType[*wire.Error](err)
	return protocolErr
}
