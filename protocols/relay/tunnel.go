package relay

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sluicemq/sluice/protocols/internal/socket"
)

const (
	// stopTimeout is how long a node that is stopping waits for the serving node's
	// close frame. It is short enough to leave this node time to send its own instead.
	stopTimeout = 3 * time.Second
	// closeTimeout covers all that the serving node allows a connection that is ending.
	closeTimeout = 20 * time.Second
)

// A Tunnel leads to a client's connection on the serving node.
type Tunnel struct {
	stream   *stream
	node     string
	answered bool
}

// Close ends the connection on the serving node.
func (p *Tunnel) Close() { p.stream.Close() }

// Answered reports, after Forward, whether the client has heard from the serving node.
func (p *Tunnel) Answered() bool { return p.answered }

func (p *Tunnel) errLost() error {
	return unavailable("lost contact with node %q, which served this connection; connect again", p.node)
}

// Ask sends a question, which the serving node hands to Answer. After an error
// the question may or may not have been acted on.
func Ask[Reply any](ctx context.Context, p *Tunnel, request []byte) (reply Reply, err error) {
	keep := context.AfterFunc(ctx, p.Close)
	var answer []byte
	_, err = p.stream.Write(request)
	if err == nil {
		answer, err = p.stream.readChunk()
	}
	if !keep() || err != nil {
		return reply, p.errLost()
	}
	return decode[Reply](answer)
}

// Forward copies between a client and the serving node, starting with what the
// socket has buffered, and closes the tunnel. The caller interrupts the socket
// when ctx ends. idleTimeout is how long the client's heartbeats may pause, or 0.
//
// It returns nil if the serving node has ended the connection. Otherwise the client
// has been sent only whole frames, and the caller should send it a close frame with the error.
func (p *Tunnel) Forward(ctx context.Context, client *socket.Conn, idleTimeout time.Duration) error {
	// The serving node checks the heartbeats. This later time-out frees the socket
	// of a client that does not read that node's close frame either.
	if idleTimeout > 0 {
		idleTimeout += stopTimeout
	}
	client.SetIdleTimeout(idleTimeout)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, p.Close) })()

	sent, done := make(chan struct{}), make(chan error, 1)
	go func() {
		err := p.copyToClient(client, sent)
		client.Interrupt()
		p.Close()
		done <- err
	}()
	p.copyToNode(ctx, client)
	close(sent)
	defer time.AfterFunc(closeTimeout, func() { client.LimitWrites(); p.Close() }).Stop()
	switch err := <-done; {
	case errors.Is(err, io.EOF):
		return nil
	case ctx.Err() != nil:
		return ErrStopping
	}
	return p.errLost()
}

// copyToNode leaves it to copyToClient to find that the stream is broken.
func (p *Tunnel) copyToNode(ctx context.Context, client *socket.Conn) {
	for err := error(nil); err == nil; err = client.Fill(0) {
		if input := client.Buffered(); len(input) > 0 {
			if _, err := p.stream.Write(input); err != nil {
				return
			}
			client.Discard(len(input))
		}
	}
	if ctx.Err() != nil {
		_ = p.stream.send(stopMarker)
	} else {
		_ = p.stream.send(endMarker)
	}
}

// copyToClient returns io.EOF if the client is to be told nothing more.
func (p *Tunnel) copyToClient(client *socket.Conn, sent <-chan struct{}) error {
	for {
		if err := p.stream.readLength(); err != nil {
			return err
		}
		buffer := socket.GetBuffer()
		frames, err := p.stream.readRest(buffer)
		gone := false
		if err == nil {
			gone = client.Write(frames) != nil
		}
		socket.PutBuffer(buffer)
		if err != nil {
			return err
		}
		p.answered = true
		if gone {
			p.drain(sent)
			return io.EOF
		}
	}
}

// drain sees the acknowledgements of a client that has hung up through to the
// serving node. Closing a stream with unread input would reset it, and lose them.
func (p *Tunnel) drain(sent <-chan struct{}) {
	defer time.AfterFunc(2*socket.DrainTime, p.Close).Stop()
	<-sent
	_, _ = io.Copy(io.Discard, p.stream)
}
