// Package replies guards a connector against what a server says, where a client
// library would take it as it comes. It knows no protocol. It is not API.
package replies

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// LimitReplies returns a connection whose reads fail once more than limit bytes have come
// since the last write. It is for one goroutine, which asks and then listens.
func LimitReplies(conn net.Conn, limit int) net.Conn { return &replyLimiter{Conn: conn, limit: limit} }

type replyLimiter struct {
	net.Conn
	read, limit int
}

func (l *replyLimiter) Write(p []byte) (int, error) {
	l.read = 0
	return l.Conn.Write(p)
}

func (l *replyLimiter) Read(p []byte) (int, error) {
	if l.read > l.limit {
		return 0, tooLong(l.limit)
	}
	n, err := l.Conn.Read(p)
	l.read += n
	return n, err
}

func tooLong(limit int) error {
	return fmt.Errorf("the server's answer is longer than %s", humanize.IBytes(uint64(limit)))
}

// A LimitedConn limits the size of an answer that takes many exchanges, on a connection that a library reads in
// the background.
type LimitedConn struct {
	net.Conn
	read, stopAt atomic.Int64
}

// WithLimit makes reads fail once more than limit bytes have come during ask. Calls must not overlap.
func (c *LimitedConn) WithLimit(limit int, ask func() error) error {
	c.stopAt.Store(c.read.Load() + int64(limit))
	defer c.stopAt.Store(0)
	if err := ask(); !c.exceeded() {
		return err
	}
	return tooLong(limit)
}

func (c *LimitedConn) exceeded() bool {
	stopAt := c.stopAt.Load()
	return stopAt > 0 && c.read.Load() > stopAt
}

func (c *LimitedConn) Read(p []byte) (int, error) {
	if c.exceeded() {
		return 0, net.ErrClosed
	}
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

// Hidden replaces a secret in a server's text.
const Hidden = "***"

// Redact replaces secrets in the text of a server that repeats what it was sent.
func Redact(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, Hidden)
		}
	}
	return text
}
