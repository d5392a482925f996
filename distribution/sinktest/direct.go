package sinktest

import (
	"cmp"
	"crypto/md5"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution"
)

// Sink makes the sink for a configuration's first URL, for a test that calls it
// without the loop.
func Sink(t testing.TB, config distribution.Config, state distribution.State) distribution.Sink {
	t.Helper()
	targets, err := config.Endpoint().Targets()
	err = cmp.Or(err, config.Validate())
	if err != nil {
		t.Fatal(err)
	}
	sink, err := config.NewSink(distribution.Env{
		VHost: "/", Flow: "test", Target: targets[0], URL: config.Endpoint().URL,
		State: state, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	return sink
}

// Connect returns a connection that is closed when the test ends.
func Connect(t testing.TB, config distribution.Config) distribution.Writer {
	t.Helper()
	writer, err := Sink(t, config, nil).Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = writer.Close() })
	return writer
}

// Message returns a message with text properties, given as name, value, name, value.
func Message(body string, properties ...string) *message.Message {
	m := &message.Message{Body: []byte(body), Received: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)}
	for i := 0; i < len(properties); i += 2 {
		m.Properties.Set(properties[i], message.Text(properties[i+1]))
	}
	return m
}

// Delivery returns a delivery of Message, whose key follows from the arguments.
// It keeps its progress from one write to the next.
func Delivery(body string, properties ...string) *distribution.Delivery {
	d := &distribution.Delivery{Message: Message(body, properties...), Key: fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, body, properties)))}
	d.Remember = func(progress []byte) error {
		d.Progress = progress
		return nil
	}
	return d
}

// outcome words the result of a write: "done", or "rejected: ", "deferred: " or
// "failed: " and then the error.
func outcome(err error) string {
	refusal, refused := errors.AsType[*distribution.Refusal](err)
	switch {
	case err == nil:
		return "done"
	case !refused:
		return "failed: " + err.Error()
	case refusal.Final:
		return "rejected: " + err.Error()
	default:
		return "deferred: " + err.Error()
	}
}

// Expect fails the test unless the outcome of err matches a pattern in which *
// is any text.
func Expect(t testing.TB, err error, pattern string) {
	t.Helper()
	if got := outcome(err); !access.Match(pattern, got) {
		t.Errorf("got %q, want %q", got, pattern)
	}
}
