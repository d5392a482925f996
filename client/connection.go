package client

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	wire "github.com/sluicemq/sluice/internal/wire/native"
)

const bufferSize = 64 << 10

// A connection is one socket to a hub, after the login.
type connection struct {
	socket    net.Conn
	in        *bufio.Reader
	hubIndex  int // in Client.hubs
	hub       Hub
	heartbeat time.Duration
	wake      chan struct{}

	// Guarded by Client.mu.
	out         [][]byte
	requests    uint64
	saidGoodbye bool
}

func (c *Client) open(ctx context.Context, to address) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	raw, err := c.options.Dial(ctx, to.hostPort)
	if err != nil {
		return nil, err
	}
	l := &connection{socket: raw, wake: make(chan struct{}, 1)}
	if to.tls != nil {
		l.socket = tls.Client(raw, to.tls)
	}
	l.in = bufio.NewReaderSize(l, bufferSize)
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	err = l.logIn(wire.Frame{Type: wire.Hello, Millis: uint64(c.options.Heartbeat.Milliseconds()), Login: &to.login, Name: c.series})
	if !keep() {
		err = fmt.Errorf("no answer to the login: %w", context.Cause(ctx))
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return l, nil
}

func (l *connection) logIn(hello wire.Frame) error {
	if _, err := l.socket.Write(hello.Append([]byte(wire.Preamble), 0)); err != nil {
		return err
	}
	const advice = "check that it is the port of listen.native, and that the URL has sluices: if and only if that has tls"
	var preamble [len(wire.Preamble)]byte
	switch n, err := io.ReadFull(l.in, preamble[:]); {
	case n == 0:
		return fmt.Errorf("the server hung up (%w); %s", err, advice)
	case string(preamble[:len(wire.Magic)]) != wire.Magic:
		return fmt.Errorf("the server answered %q; %s", preamble[:n], advice)
	case string(preamble[:]) != wire.Preamble:
		return fmt.Errorf("the hub speaks version %d of the native protocol, and this client %d", preamble[len(wire.Magic)], wire.Version)
	}
	var f wire.Frame
	switch err := l.next(&f); {
	case err != nil:
		return err
	case f.Type == wire.Close:
		return refusalOf(&f)
	case f.Type != wire.Welcome:
		return errors.New("the hub did not answer the login with a Welcome")
	}
	l.hub, l.heartbeat = Hub{Identity: f.Name, MaxMessageSize: int64(f.Count)}, max(f.Duration(), time.Second)
	return nil
}

// Read fails if the hub is silent for three heartbeats.
func (l *connection) Read(b []byte) (int, error) {
	if l.heartbeat > 0 {
		l.socket.SetReadDeadline(time.Now().Add(3 * l.heartbeat))
	}
	n, err := l.socket.Read(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the hub's heartbeats stopped: %w", err)
	}
	return n, err
}

// next reads a frame into memory of its own, which a delivery keeps.
func (l *connection) next(f *wire.Frame) error {
	header, err := l.in.Peek(wire.HeaderLength + 1)
	if err != nil {
		return err
	}
	// A delivery can be above today's limit, if that has been lowered.
	length := wire.Length(header)
	if length > wire.MaxControl && (l.heartbeat == 0 || wire.Type(header[wire.HeaderLength]) != wire.Deliver) {
		return fmt.Errorf("the hub sent a frame of %d bytes that holds no message", length)
	}
	_, _ = l.in.Discard(wire.HeaderLength) // They are buffered.
	data := make([]byte, length)
	if _, err := io.ReadFull(l.in, data); err != nil {
		return err
	}
	return f.Decode(data)
}

// queue needs Client.mu.
func (l *connection) queue(frame []byte) {
	l.out = append(l.out, frame)
	if len(l.out) == 1 {
		signal(l.wake)
	}
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// serve returns why the connection ended. Only the reader decides that: after a
// failed write, the hub's last answers and its reason may still be there to read.
func (c *Client) serve(l *connection) error {
	raw := l.socket
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn() // whose Close does not wait to write
	}
	defer context.AfterFunc(c.ctx, func() { raw.Close() })()
	stop, written := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		c.write(l, stop)
	}()
	err := c.read(l)
	close(stop)
	raw.Close()
	<-written
	return err
}

// write sends all that has gathered since its last write in one.
func (c *Client) write(l *connection, stop <-chan struct{}) {
	out, ping := bufio.NewWriterSize(l.socket, bufferSize), (&wire.Frame{Type: wire.Ping}).Append(nil, 0)
	beat := time.NewTicker(l.heartbeat)
	defer beat.Stop()
	var frames [][]byte
	for {
		if err := out.Flush(); err != nil {
			return
		}
		select {
		case <-stop:
			return
		case <-beat.C:
			out.Write(ping)
		case <-l.wake:
			c.mu.Lock()
			frames, l.out = l.out, frames[:0]
			c.mu.Unlock()
			for _, frame := range frames {
				out.Write(frame)
			}
			clear(frames)
		}
	}
}

func (c *Client) read(l *connection) error {
	var answered []request
	for f := new(wire.Frame); ; {
		if err := l.next(f); err != nil {
			return err
		}
		switch f.Type {
		case wire.Ping:
		case wire.Done, wire.Refused, wire.Result:
			answered = c.takeAnswered(f, answered[:0])
			c.complete(answered)
		case wire.Deliver:
			if err := c.deliver(l, f); err != nil {
				return err
			}
		case wire.Ended:
			c.ended(f)
		case wire.Close:
			return refusalOf(f)
		default:
			return fmt.Errorf("the hub sent a frame of type %#x out of place", byte(f.Type))
		}
	}
}
