// Package duplex is the life of a connection whose protocol ends with one last
// frame from the hub, as STOMP and the native protocol do: a reader, a writer that
// drains core's outbox, and the order in which they stop. It is not API.
package duplex

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/protocols/internal/socket"
)

// answerTime is how long an ending connection waits for the disk and for the
// client before its last writes are given a deadline.
const answerTime = 10 * time.Second

// Open wraps conn in a socket whose unread input counts against the hub's limit,
// and which is interrupted when ctx ends. done closes it.
func Open(ctx context.Context, conn net.Conn, b *broker.Broker, beforeRead func()) (s *socket.Conn, done func()) {
	s, arrival := socket.New(conn, beforeRead), b.Arrival()
	s.SetMemoryCheck(arrival.Hold)
	stop := context.AfterFunc(ctx, s.Interrupt)
	return s, func() {
		stop()
		s.Close()
		arrival.Release()
	}
}

// A Protocol is what a listener supplies for one client that has logged in.
type Protocol struct {
	// Read acts on frames until the connection must end, and returns why. By then
	// it has handed core all its answers.
	Read func() error
	// Write sends a batch of the outbox. It runs on a goroutine of its own.
	Write func([]broker.Event) error
	// Farewell returns the last frame after Read's error, or nil.
	Farewell func(error) []byte
	// Dismissal returns the last frame when it is core that ends the connection.
	Dismissal func(error) []byte
}

// Serve returns once the client has been sent all that it is owed, or has gone.
func (p Protocol) Serve(s *socket.Conn, core *broker.Conn) {
	read, written := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		p.write(s, core, read)
	}()
	err := p.Read()
	close(read)
	if core.Err() == nil { // Otherwise the writer gives core's reason.
		core.CloseWith(p.Farewell(err))
	}
	select {
	case <-written:
	case <-time.After(answerTime):
		s.LimitWrites()
		<-written
	}
}

func (p Protocol) write(s *socket.Conn, core *broker.Conn, read <-chan struct{}) {
	for {
		events, err := core.Take()
		if err != nil {
			if !errors.Is(err, broker.ErrClosed) {
				s.Interrupt()
				_ = s.Write(p.Dismissal(err)) // The connection is over either way.
			}
			return
		}
		if len(events) == 0 {
			<-core.Ready()
		} else if p.Write(events) != nil {
			break
		}
	}
	// The reader may yet find acknowledgements, or may be waiting for this writer.
	select {
	case <-read:
	case <-time.After(socket.DrainTime):
		core.Close()
	}
}
