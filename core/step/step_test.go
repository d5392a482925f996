package step_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/gateway/config"
)

const maxSize = 1 << 20

// files are written beside the configuration, by name.
type files map[string]string

func decode(t *testing.T, kind step.Kind, yaml string, beside files) (step.Settings, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range beside {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	root, err := config.Parse(filepath.Join(dir, "sluice.yaml"), []byte(kind.Name+": "+yaml))
	check(t, err)
	settings := kind.New()
	root.Key(kind.Name).Decode(settings)
	return settings, root.Err()
}

// A subject is an open step.
type subject struct {
	t *testing.T
	step.Step
}

func open(t *testing.T, kind step.Kind, yaml string, beside files) subject {
	t.Helper()
	settings, err := decode(t, kind, yaml, beside)
	check(t, err)
	s, err := settings.Open(step.Env{Log: slog.New(slog.DiscardHandler), MaxSize: maxSize})
	check(t, err)
	if closer, ok := s.(io.Closer); ok {
		t.Cleanup(func() { check(t, closer.Close()) })
	}
	return subject{t, s}
}

func wantFault(t *testing.T, kind step.Kind, yaml string, beside files, want string) {
	t.Helper()
	if _, err := decode(t, kind, yaml, beside); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got the fault %v, want %q", yaml, err, want)
	}
}

// text returns a message to /queue/in. The properties are names and values in turn.
func text(body string, properties ...string) *message.Message {
	m := &message.Message{Destination: message.Queue("in"), Sender: "ann", Body: []byte(body)}
	for i := 0; i < len(properties); i += 2 {
		m.Properties.Set(properties[i], message.Text(properties[i+1]))
	}
	return m
}

func (s subject) run(m *message.Message) []*message.Message {
	s.t.Helper()
	results, err := s.Run(s.t.Context(), m)
	check(s.t, err)
	return results
}

func (s subject) makes(m *message.Message, bodies ...string) {
	s.t.Helper()
	var got []string
	for _, result := range s.run(m) {
		got = append(got, string(result.Body))
	}
	equal(s.t, got, bodies)
}

func (s subject) sends(m *message.Message, destinations ...string) {
	s.t.Helper()
	var got []string
	for _, result := range s.run(m) {
		got = append(got, result.Destination.String())
	}
	equal(s.t, got, destinations)
}

func (s subject) rejects(m *message.Message, reason string) { s.t.Helper(); s.stops(m, reason, true) }
func (s subject) fails(m *message.Message, reason string)   { s.t.Helper(); s.stops(m, reason, false) }

func (s subject) stops(m *message.Message, reason string, rejection bool) {
	s.t.Helper()
	_, err := s.Run(s.t.Context(), m)
	if _, rejected := errors.AsType[*step.Rejection](err); err == nil || rejected != rejection || !strings.Contains(err.Error(), reason) {
		s.t.Errorf("%.80q: got %v (a rejection: %t), want %q (%t)", m.Body, err, rejected, reason, rejection)
	}
}

// givesUp is for work that never ends by itself.
func (s subject) givesUp(m *message.Message) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Run(ctx, m); err == nil || ctx.Err() == nil {
		s.t.Errorf("got %v, want the step to run out of time", err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b message.Value) bool { return a == b })); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func utf16(text string) string {
	encoded := []byte{0xFF, 0xFE}
	for _, r := range text {
		encoded = append(encoded, byte(r), byte(r>>8))
	}
	return string(encoded)
}
