package relay

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sluicemq/sluice/protocols/internal/socket"
)

const (
	// stopTime is how long a node that is stopping waits for the serving node's
	// goodbye. It leaves time for one of its own among a socket's last writes.
	stopTime = 3 * time.Second
	// partingTime covers all that the serving node allows a connection that is ending.
	partingTime = 20 * time.Second
)

// A Passage leads to a client's connection on the serving node.
type Passage struct {
	stream *stream
	node   string
	begun  bool
}

// Close ends the connection on the serving node.
func (p *Passage) Close() { p.stream.Close() }

// Begun reports, after Carry, whether the client has heard from the serving node.
func (p *Passage) Begun() bool { return p.begun }

func (p *Passage) lost() error {
	return unavailable("lost contact with node %q, which served this connection; connect again", p.node)
}

// Ask sends a question, which the serving node hands to Answer. After an error
// the question may or may not have been acted on.
func Ask[Reply any](ctx context.Context, p *Passage, question []byte) (reply Reply, err error) {
	keep := context.AfterFunc(ctx, p.Close)
	var answer []byte
	if _, err = p.stream.Write(question); err == nil {
		answer, err = p.stream.next()
	}
	if !keep() || err != nil {
		return reply, p.lost()
	}
	return decode[Reply](answer)
}

// Carry copies between a client and the serving node, starting with what the
// socket has buffered, and closes the passage. The caller interrupts the socket
// when ctx ends. silence is how long the client's heartbeats may pause, or 0.
//
// It returns nil if the serving node has had the last word. Otherwise the client
// has been sent only whole frames, and is owed the error as its protocol's goodbye.
func (p *Passage) Carry(ctx context.Context, client *socket.Conn, silence time.Duration) error {
	// The serving node judges the heartbeats. This frees a socket whose client
	// does not read that verdict either.
	if silence > 0 {
		silence += stopTime
	}
	client.SetSilence(silence)
	client.SetDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTime, p.Close) })()

	sent, done := make(chan struct{}), make(chan error, 1)
	go func() {
		err := p.bringBack(client, sent)
		client.Interrupt()
		p.Close()
		done <- err
	}()
	p.sendOn(ctx, client)
	close(sent)
	defer time.AfterFunc(partingTime, func() { client.Ending(); p.Close() }).Stop()
	switch err := <-done; {
	case errors.Is(err, io.EOF):
		return nil
	case ctx.Err() != nil:
		return errStopping
	}
	return p.lost()
}

// sendOn leaves it to bringBack to find that the stream is broken.
func (p *Passage) sendOn(ctx context.Context, client *socket.Conn) {
	for err := error(nil); err == nil; err = client.Fill(0) {
		if input := client.Buffered(); len(input) > 0 {
			if _, err := p.stream.Write(input); err != nil {
				return
			}
			client.Discard(len(input))
		}
	}
	if ctx.Err() != nil {
		_ = p.stream.send(stopMark)
	} else {
		_ = p.stream.send(endMark)
	}
}

// bringBack returns io.EOF if the client is to be told nothing more.
func (p *Passage) bringBack(client *socket.Conn, sent <-chan struct{}) error {
	for {
		if err := p.stream.advance(); err != nil {
			return err
		}
		buffer := socket.Borrow()
		frames, err := p.stream.rest(buffer)
		gone := err == nil && client.Write(frames) != nil
		if socket.Return(buffer); err != nil {
			return err
		}
		if p.begun = true; gone {
			p.letFinish(sent)
			return io.EOF
		}
	}
}

// letFinish sees the acknowledgements of a client that has hung up through to the
// serving node. Closing a stream with unread input would reset it, and lose them.
func (p *Passage) letFinish(sent <-chan struct{}) {
	defer time.AfterFunc(2*socket.DrainTime, p.Close).Stop()
	<-sent
	_, _ = io.Copy(io.Discard, p.stream)
}
