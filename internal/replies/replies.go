// Package replies guards a connector against what a server says, where a client
// library would take it as it comes. It knows no protocol. It is not API.
package replies

import (
	"fmt"
	"net"
	"strings"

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
		return 0, fmt.Errorf("the server's answer is longer than %s", humanize.IBytes(uint64(b.limit)))
	}
	n, err := b.Conn.Read(p)
	b.read += n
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
