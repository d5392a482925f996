package flow

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/textproto"
	"syscall"
)

// Withheld is appended to a summary that is shown in place of an error.
const Withheld = "the rest is withheld, since the message is encrypted"

// A summarized error has a second text, which quotes nothing of any message.
type summarized struct {
	error
	summary string
}

func (s summarized) Unwrap() error { return s.error }

// Summarize attaches a summary to an error that may quote a message. The summary is shown instead if the message
// is encrypted.
func Summarize(err error, summary string) error { return summarized{err, summary} }

// AttachedSummary returns what Summarize has attached to an error, if anything.
func AttachedSummary(err error) (summary string, found bool) {
	s, found := errors.AsType[summarized](err)
	return s.summary, found
}

// Summary returns as much of an error as is known to quote no message, which may be nothing.
func Summary(err error) string {
	if summary, found := AttachedSummary(err); found {
		return summary
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return fmt.Sprint("the server answered ", reply.Code)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "a host's name could not be looked up: " + lookup.Err
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted.Error()
	}
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number.Error()
	}
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		return "no answer came in time"
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) {
		return "the connection was closed"
	}
	for _, known := range []error{fs.ErrNotExist, fs.ErrPermission, fs.ErrExist, context.Canceled} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	return ""
}
