package broker

import (
	"errors"
	"fmt"
)

// Code says why the broker refused, for a protocol to turn into its own terms.
type Code uint8

// The codes, with the AMQP reply that RabbitMQ gives in the same case.
const (
	NotFound    Code = iota + 1 // 404
	Forbidden                   // 403: no right, a reserved name, or an exclusive consumer in the way
	Locked                      // 405: another connection's exclusive queue or client id
	Invalid                     // 406: a bad argument, a conflicting declare, an unknown delivery
	TooLarge                    // 406
	Full                        // basic.nack: the queue is at its limit
	NoSpace                     // connection.blocked: see Conn.AwaitRoom
	Unavailable                 // 320: the connection has ended, or cannot start
)

// An Error is a refusal. Its text is meant for the client.
type Error struct {
	Code Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// CodeOf returns the code of a refusal, and 0 for any other error or none.
func CodeOf(err error) Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return 0
}

// A confidence is a refusal whose text may quote a body that is to be encrypted.
type confidence struct {
	refusal *Error
	logged  string
}

const reasonWithheld = "the reason is withheld, since the message is encrypted"

func (c confidence) Error() string { return c.refusal.Text }
func (c confidence) Unwrap() error { return c.refusal }

// ForLog returns what a log may say of an error that a send has returned.
func ForLog(err error) string {
	if c, ok := errors.AsType[confidence](err); ok {
		return c.logged
	}
	return err.Error()
}

// A declaredLimit is a refusal that a client has asked for, with x-overflow.
type declaredLimit struct{ refusal *Error }

func (d declaredLimit) Error() string { return d.refusal.Text }
func (d declaredLimit) Unwrap() error { return d.refusal }

// AskedFor reports whether a send was refused only by a length limit that a client has declared.
func AskedFor(err error) bool {
	_, ok := errors.AsType[declaredLimit](err)
	return ok
}

func refuse(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// ErrClosed is what a Conn or Session gives after its own Close.
var ErrClosed = &Error{Unavailable, "the connection is closed"}

var errStopping = &Error{Unavailable, "the hub is stopping"}
