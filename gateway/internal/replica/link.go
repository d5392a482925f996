package replica

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/core/journal"
)

// inlineBody is the largest body that is copied to go out in one write with its command.
const inlineBody = 32 << 10

var (
	crlf = []byte("\r\n")

	errNoAnswer = fmt.Errorf("the disk has not answered for %v", diskTimeout)
)

// link is an in-process connection to the server, used by one goroutine at a
// time. It speaks the three verbs of the NATS protocol that we need, because
// the nats.go client puts a goroutine and a copy on each direction of every
// request, and that is a large part of what a confirm costs.
type link struct {
	engine   *engine
	conn     net.Conn
	in       *bufio.Reader
	inbox    string
	out      []byte
	reply    []byte
	scratch  []byte
	watchdog *time.Timer
	release  func() bool
}

// Answers to a localInbox stay in this process, as the requests do. In a cluster
// any other inbox is open to all nodes.
const localInbox = "_R."

func (e *engine) dial() (*link, error) {
	return e.dialWith(localInbox + rand.Text())
}

func (e *engine) dialWith(inbox string) (*link, error) {
	if err := e.failure(); err != nil {
		return nil, err
	}
	conn, err := e.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	l := &link{
		engine:   e,
		conn:     conn,
		in:       bufio.NewReaderSize(conn, 16<<10),
		inbox:    inbox,
		watchdog: time.AfterFunc(diskTimeout, func() { e.fail(errNoAnswer) }),
		release:  context.AfterFunc(e.alive, func() { _ = conn.Close() }),
	}
	defer l.watchdog.Stop()
	_, err = l.in.ReadSlice('\n')
	if err == nil { // INFO
		_, err = fmt.Fprintf(conn, "CONNECT {\"verbose\":false,\"headers\":true,\"no_responders\":true,\"auth_token\":%q}\r\nSUB %s 1\r\n", e.token, l.inbox)
	}
	if err != nil {
		l.close()
		return nil, l.explain(err)
	}
	return l, nil
}

// close may be called while the link is in use, and interrupts that.
func (l *link) close() {
	l.release()
	_ = l.conn.Close()
}

// explain prefers the reason why a link was cut to the error that this caused.
func (l *link) explain(err error) error {
	if cause := l.engine.failure(); cause != nil {
		return cause
	}
	return err
}

// request returns the body of the reply, which is valid until the next request.
func (l *link) request(subject string, header []byte, body journal.Record) ([]byte, error) {
	l.watchdog.Reset(diskTimeout)
	defer l.watchdog.Stop()
	if err := l.send(subject, header, body); err != nil {
		return nil, err
	}
	reply, status, err := l.receive(l.reply[:0])
	l.reply = reply
	if status != "" {
		return nil, fmt.Errorf("JetStream answered %q", status)
	}
	return reply, err
}

// publish appends a record and waits for the answer. It relies on SyncAlways: the server answers only after a majority's fsync has returned.
func (l *link) publish(subject string, seq uint64, record journal.Record) error {
	header := append(l.scratch[:0], "NATS/1.0\r\n"+server.JSExpectedLastSeq+": "...)
	header = append(strconv.AppendUint(header, seq-1, 10), "\r\n\r\n"...)
	reply, err := l.request(subject, header, record)
	if err != nil {
		return err
	}
	// A refusal has sequence 0.
	l.scratch = append(strconv.AppendUint(append(header[:0], `"seq":`...), seq, 10), '}')
	if !bytes.HasSuffix(reply, l.scratch) {
		return fmt.Errorf("JetStream answered %s", reply)
	}
	return nil
}

func (l *link) send(subject string, header []byte, body journal.Record) error {
	out := l.out[:0]
	if header != nil {
		out = append(out, 'H')
	}
	out = append(append(out, "PUB "...), subject...)
	out = append(append(out, ' '), l.inbox...)
	if header != nil {
		out = strconv.AppendInt(append(out, ' '), int64(len(header)), 10)
	}
	out = strconv.AppendInt(append(out, ' '), int64(len(header)+body.Size()), 10)
	out = append(append(append(out, crlf...), header...), body.Head...)
	if len(body.Body) > inlineBody {
		l.out = out
		return l.write(out, body.Body, crlf)
	}
	l.out = append(append(out, body.Body...), crlf...)
	return l.write(l.out)
}

func (l *link) write(parts ...[]byte) error {
	for _, part := range parts {
		if _, err := l.conn.Write(part); err != nil {
			return l.explain(err)
		}
	}
	return nil
}

// receive appends the next message's body to into. Only the server's own
// notices have headers; those are returned as status, and append nothing.
func (l *link) receive(into []byte) (grown []byte, status string, err error) {
	line, err := l.in.ReadSlice('\n')
	if err != nil {
		return into, "", l.explain(err)
	}
	line = bytes.TrimSuffix(line, crlf)
	notice := bytes.HasPrefix(line, []byte("HMSG "))
	n, err := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1:]))
	if err != nil || !notice && !bytes.HasPrefix(line, []byte("MSG ")) {
		return into, "", fmt.Errorf("JetStream answered %q", line)
	}
	start := len(into)
	into = slices.Grow(into, n+len(crlf))
	if _, err := io.ReadFull(l.in, into[start:start+n+len(crlf)]); err != nil {
		return into, "", l.explain(err)
	}
	if notice {
		return into, string(bytes.TrimSpace(into[start : start+n])), nil
	}
	return into[:start+n], "", nil
}
