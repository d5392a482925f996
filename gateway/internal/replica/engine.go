package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/core/journal"
)

const (
	// diskTimeout is how long a request may go unanswered before the disk counts as failed.
	diskTimeout = time.Minute
	never       = 100 * 365 * 24 * time.Hour
)

// engine is one run of the embedded server. A write error sticks to a stream,
// and an unanswered append may still land, so after either the engine is
// finished, and another has to be started.
type engine struct {
	server  *server.Server
	token   string // with which links log in
	sweeper *sweeper
	alive   context.Context
	fail    context.CancelCauseFunc
	// sound ends with alive, or before that when the engine should hand over what it leads and be stopped.
	sound     context.Context
	setFault  context.CancelCauseFunc
	lastError atomic.Pointer[string] // that the server has logged
}

func engineOptions(dir string) *server.Options {
	return &server.Options{
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: true,
		// The default is a share of the space that is free at start. Refusing
		// senders is the broker's job, and acknowledgements must always fit.
		JetStreamMaxStore:      1 << 60,
		DisableJetStreamBanner: true,
		MaxPayload:             journal.MaxRecord + 1024,
		MaxClosedClients:       1,
		// A link is read only while it awaits an answer, and cannot go stale.
		PingInterval:          never,
		DisableShortFirstPing: true,
		WriteDeadline:         never,
	}
}

func engineFor(srv *server.Server) *engine {
	e := &engine{server: srv}
	e.alive, e.fail = context.WithCancelCause(context.Background())
	e.sound, e.setFault = context.WithCancelCause(e.alive)
	return e
}

func newEngine(options *server.Options, log *slog.Logger) (*engine, error) {
	srv, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	e := engineFor(srv)
	e.sweeper = startSweeper(e.alive)
	srv.SetLoggerV2(&serverLog{log: log.With("part", "jetstream"), engine: e}, false, false, false)
	return e, nil
}

func (e *engine) start() error {
	e.server.Start()
	if e.failure() == nil && !e.server.ReadyForConnections(diskTimeout) {
		e.fail(errors.New("the server did not become ready"))
	}
	err := e.failure()
	if err != nil {
		e.stop()
	}
	return err
}

// failure says why the engine is finished, or is nil.
func (e *engine) failure() error { return context.Cause(e.alive) }

// fault says why the engine should be stopped, or is nil.
func (e *engine) fault() error { return context.Cause(e.sound) }

// withCause adds the cause to a state that is wrong. Where the server keeps none, its last complaint stands in.
func (e *engine) withCause(state string, cause error) error {
	if cause != nil {
		return fmt.Errorf("%s: %w", state, cause)
	} else if text := e.lastError.Load(); text != nil {
		return fmt.Errorf("%s: %s", state, *text)
	}
	return errors.New(state)
}

// stop returns once nothing more can be written: closing a stream waits for a
// write in progress, however long the disk takes, and refuses those behind it.
func (e *engine) stop() {
	e.fail(journal.ErrClosed)
	e.server.Shutdown()
	e.server.WaitForShutdown()
	<-e.sweeper.done
}

// serverLog passes the server's log to ours. Nothing but the level of a line depends on its wording.
type serverLog struct {
	log    *slog.Logger
	engine *engine
}

// routine matches what a member says over and over while another is away. The
// cluster reports that once, in its own terms.
var routine = regexp.MustCompile(`connect to route|TLS route handshake|Waiting for routing|has NO quorum|no metadata leader|contact with a meta leader|is not current|blocking snapshot`)

func (l *serverLog) Tracef(string, ...any) {}
func (l *serverLog) Debugf(string, ...any) {}

func (l *serverLog) Noticef(format string, args ...any) {
	l.log.Debug(strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l *serverLog) Warnf(format string, args ...any)  { l.logProblem(slog.LevelWarn, format, args) }
func (l *serverLog) Errorf(format string, args ...any) { l.logProblem(slog.LevelError, format, args) }
func (l *serverLog) Fatalf(format string, args ...any) { l.engine.fail(fmt.Errorf(format, args...)) }

func (l *serverLog) logProblem(level slog.Level, format string, args []any) {
	text := strings.TrimSpace(fmt.Sprintf(format, args...))
	if routine.MatchString(text) {
		level = slog.LevelDebug
	}
	l.log.Log(context.Background(), level, text)
	if level == slog.LevelError {
		l.engine.lastError.Store(&text)
	}
}
