// Package stomp is the bridge to brokers that speak STOMP, such as ActiveMQ,
// Artemis and RabbitMQ. Each flow has a socket of its own, since in STOMP any error
// ends the connection. It is not API.
package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/endpoint"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

const (
	// maxBody is far above limits.max_message_size, because a frame has to be read
	// to reach the next one.
	maxBody           = 1<<31 - 1<<25
	bufferSize        = 64 << 10
	disconnectReceipt = "goodbye"
)

func schemes() []string { return []string{"stomp", "stomps"} }

// A dialect is what the far broker says it is.
type dialect int

const (
	other dialect = iota
	activeMQ
	artemis
	rabbitMQ
	sluice
)

// A conn is a logged-in connection. One goroutine at a time may read.
type conn struct {
	socket  *bridges.Socket
	version wire.Version
	dialect dialect

	decoder wire.Decoder
	frame   wire.Frame
	buffer  []byte
	start   int // of what has not been decoded

	writing sync.Mutex // keeps heartbeats out of frames
	stop    chan struct{}
	beating sync.WaitGroup
}

func checkTarget(t *endpoint.Target, clientID string) error {
	// CONNECT has no escapes.
	if strings.ContainsAny(t.User+t.Password+t.URL.Path+clientID, "\r\n\x00") {
		return errors.New("STOMP cannot carry a line break in a user, password, virtual host or client id")
	}
	return bridges.CheckURL(t)
}

func defaultPort(t *endpoint.Target) string {
	if t.URL.Scheme == "stomps" {
		return "61614"
	}
	return "61613"
}

func dial(ctx context.Context, t *endpoint.Target, clientID string) (*conn, error) {
	socket, err := bridges.Dial(ctx, t, defaultPort(t), t.URL.Scheme == "stomps")
	if err != nil {
		return nil, err
	}
	defer socket.AbortOnCancel(ctx)()
	c := &conn{socket: socket, decoder: wire.Decoder{MaxBody: maxBody, Tolerant: true}, stop: make(chan struct{})}
	if err := socket.WithTimeout(t.Timeout, func() error { return c.login(t, clientID) }); err != nil {
		socket.Abort(err)
		return nil, fmt.Errorf("logging in: %w", err)
	}
	return c, nil
}

func (c *conn) login(t *endpoint.Target, clientID string) error {
	beat := bridges.Heartbeat(t)
	b := wire.AppendCommand(nil, wire.Connect)
	for _, h := range [][2]string{
		{"accept-version", wire.Versions}, {"host", cmp.Or(strings.TrimPrefix(t.URL.Path, "/"), "/")},
		{"login", t.User}, {"passcode", t.Password}, {"client-id", clientID},
		// ActiveMQ allows no margin, so we promise less often than we will send.
		{"heart-beat", wire.HeartBeat{Send: 3 * beat, Receive: beat}.String()},
	} {
		b = wire.V10.AppendHeader(b, h[0], h[1])
	}
	if err := c.write(wire.AppendEnd(b)); err != nil {
		return err
	}
	f, err := c.read()
	if err != nil {
		return err
	} else if f.Command != wire.Connected {
		return fmt.Errorf("the answer to CONNECT was %s", f.Command)
	}
	c.version, _ = wire.Negotiate(f.Get("version"))
	c.decoder.Version = c.version
	switch server := f.Get("server"); {
	case strings.HasPrefix(server, "ActiveMQ/"):
		c.dialect = activeMQ
	case strings.Contains(server, "Artemis"):
		c.dialect = artemis
	case strings.HasPrefix(server, "RabbitMQ"):
		c.dialect = rabbitMQ
	case strings.HasPrefix(server, "Sluice"):
		c.dialect = sluice
	}
	far, err := wire.ParseHeartBeat(cmp.Or(f.Get("heart-beat"), "0,0"))
	c.socket.SetReadTimeout(0)
	if far.Send > 0 {
		c.socket.SetReadTimeout(3 * max(far.Send, beat))
	}
	if far.Receive > 0 {
		c.beating.Go(func() { c.beat(beat) })
	}
	return err
}

func (c *conn) beat(period time.Duration) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if err := c.write([]byte{'\n'}); err != nil {
				return
			}
		case <-c.stop:
			return
		}
	}
}

// appendFrame appends one with no body, and leaves out the headers that are empty.
func (c *conn) appendFrame(b []byte, command string, headers map[string]string) []byte {
	b = wire.AppendCommand(b, command)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if headers[name] != "" {
			b = c.version.AppendHeader(b, name, headers[name])
		}
	}
	return wire.AppendEnd(b)
}

func (c *conn) write(parts ...[]byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	for _, part := range parts {
		if _, err := c.socket.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// read returns a frame that is good until the next read, or an ERROR as a *refusal.
func (c *conn) read() (*wire.Frame, error) {
	for f := &c.frame; ; {
		n, err := c.decoder.Decode(c.buffer[c.start:], f)
		c.start += n
		switch {
		case err != nil:
			return nil, fmt.Errorf("the far broker does not speak STOMP as it should: %w", err)
		case f.Command == wire.Error:
			return nil, refusalOf(f)
		case f.Command != "":
			return f, nil
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
}

func (c *conn) fill() error {
	if rest := c.buffer[c.start:]; c.start > 0 && cap(c.buffer) > 4*bufferSize {
		c.buffer = slices.Clone(rest) // lets go of a large message's room
	} else if c.start > 0 {
		c.buffer = append(c.buffer[:0], rest...)
	}
	c.buffer, c.start = slices.Grow(c.buffer, bufferSize), 0
	n, err := c.socket.Read(c.buffer[len(c.buffer):cap(c.buffer)])
	c.buffer = c.buffer[:len(c.buffer)+n]
	return err
}

// close sends DISCONNECT and closes the socket. wait must return once the far broker has answered or hung up.
func (c *conn) close(wait func()) error {
	close(c.stop)
	_ = c.socket.WithTimeout(bridges.CloseTimeout, func() error {
		err := c.write(wire.AppendEnd(c.version.AppendHeader(wire.AppendCommand(nil, wire.Disconnect), "receipt", disconnectReceipt)))
		wait()
		c.beating.Wait()
		return err
	})
	return c.socket.Close()
}

func isDisconnectReceipt(f *wire.Frame) bool {
	return f.Command == wire.Receipt && f.Get("receipt-id") == disconnectReceipt
}

func probe(ctx context.Context, t *endpoint.Target) error {
	c, err := dial(ctx, t, "")
	if err == nil {
		_ = c.close(func() { _, _ = c.read() })
	}
	return err
}
