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

// Bound returns a connection whose reads fail once more than limit bytes have come
// since the last write. It is for one goroutine, which asks and then listens.
func Bound(conn net.Conn, limit int) net.Conn { return &bounded{Conn: conn, limit: limit} }

type bounded struct {
	net.Conn
	read, limit int
}

func (b *bounded) Write(p []byte) (int, error) {
	b.read = 0
	return b.Conn.Write(p)
}

func (b *bounded) Read(p []byte) (int, error) {
	if b.read > b.limit {
		return 0, tooLong(b.limit)
	}
	n, err := b.Conn.Read(p)
	b.read += n
	return n, err
}

func tooLong(limit int) error {
	return fmt.Errorf("the server's answer is longer than %s", humanize.IBytes(uint64(limit)))
}

// A Meter bounds an answer that takes many exchanges, on a connection that a library reads in the background.
type Meter struct {
	net.Conn
	read, stopAt atomic.Int64
}

// Within makes reads fail once more than limit bytes have come during ask. Calls must not overlap.
func (m *Meter) Within(limit int, ask func() error) error {
	m.stopAt.Store(m.read.Load() + int64(limit))
	defer m.stopAt.Store(0)
	if err := ask(); !m.spent() {
		return err
	}
	return tooLong(limit)
}

func (m *Meter) spent() bool {
	stopAt := m.stopAt.Load()
	return stopAt > 0 && m.read.Load() > stopAt
}

func (m *Meter) Read(p []byte) (int, error) {
	if m.spent() {
		return 0, net.ErrClosed
	}
	n, err := m.Conn.Read(p)
	m.read.Add(int64(n))
	return n, err
}

// Hidden stands in a server's words for a secret.
const Hidden = "***"

// Hide cleans the words of a server that repeats what it was sent.
func Hide(words string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			words = strings.ReplaceAll(words, secret, Hidden)
		}
	}
	return words
}
