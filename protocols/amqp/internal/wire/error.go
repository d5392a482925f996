package wire

import "fmt"

// Code is a reply code.
type Code uint16

// The reply codes of the specification, and RabbitMQ's NoRoute.
const (
	Success            Code = 200
	NoRoute            Code = 312
	ConnectionForced   Code = 320
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var codeNames = map[Code]string{
	Success: "OK", NoRoute: "NO_ROUTE", ConnectionForced: "CONNECTION_FORCED",
	AccessRefused: "ACCESS_REFUSED", NotFound: "NOT_FOUND", ResourceLocked: "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED", FrameError: "FRAME_ERROR", SyntaxError: "SYNTAX_ERROR",
	CommandInvalid: "COMMAND_INVALID", ChannelError: "CHANNEL_ERROR", UnexpectedFrame: "UNEXPECTED_FRAME",
	ResourceError: "RESOURCE_ERROR", NotAllowed: "NOT_ALLOWED", NotImplemented: "NOT_IMPLEMENTED",
	InternalError: "INTERNAL_ERROR",
}

func (c Code) String() string { return codeNames[c] }

// Soft reports whether the code, met on a channel, closes only that channel.
func (c Code) Soft() bool { return c >= AccessRefused && c <= PreconditionFailed }

// An Error is the reason for closing a channel or a connection.
type Error struct {
	Code   Code
	Reason string
}

// Errorf returns an Error with a formatted reason.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// Error returns the reply text. It starts as RabbitMQ's does, since programs match on that.
func (e *Error) Error() string { return e.Code.String() + " - " + e.Reason }

// AppendClose appends a channel.close, or on channel 0 a connection.close. The
// cause is the method that failed, or zero.
func (e *Error) AppendClose(b []byte, channel uint16, cause Method) []byte {
	method := ChannelClose
	if channel == 0 {
		method = ConnectionClose
	}
	return Begin(b, channel, method).Short(uint16(e.Code)).ShortString(e.Error()).Long(uint32(cause)).End()
}
