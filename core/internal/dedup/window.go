package dedup

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/message"
)

// maxKeys bounds the window in size, as limits.dedup_window does in time.
const maxKeys = 1_000_000

// HashSize is the length of what Hash returns.
const HashSize = 16

// keys has the time of each hash, in seconds.
var keys = table.Table[string, int64]{Name: "dedup", Key: table.Text, Value: table.Int}

type windowKey struct {
	hash string
	at   time.Duration // in uptime
}

// Hash stands for a message's key. It is per sender and destination, so that nobody can suppress another's message.
func Hash(m *message.Message) string {
	identity := message.Message{Sender: m.Sender, Destination: m.Destination, DedupKey: m.DedupKey}
	sum := sha256.Sum256(identity.AppendHead(nil))
	return string(sum[:HashSize])
}

// Seen reports whether a hash is in the window.
func (s *Store) Seen(hash string) bool { return keys.Has(s.journal, hash) }

// Note adds a hash to the window.
func (s *Store) Note(hash string, now time.Time, uptime time.Duration) {
	keys.Set(s.journal, hash, now.Unix())
	s.window = append(s.window, windowKey{hash, uptime})
	if len(s.window) > maxKeys {
		s.forgetOldest()
	}
}

func (s *Store) forgetOldest() {
	keys.Unset(s.journal, s.window[0].hash)
	s.window[0], s.window = windowKey{}, s.window[1:]
}

func (s *Store) expireWindow(before time.Duration, limit int) (more bool) {
	for range limit {
		if len(s.window) == 0 || s.window[0].at >= before {
			return false
		}
		s.forgetOldest()
	}
	return true
}

func (s *Store) loadWindow(now time.Time, uptime time.Duration) error {
	err := keys.Each(s.journal, func(hash string, at int64) {
		s.window = append(s.window, windowKey{hash, uptime - max(now.Sub(time.Unix(at+1, 0)), 0)})
	})
	slices.SortFunc(s.window, func(a, b windowKey) int { return cmp.Compare(a.at, b.at) })
	return err
}
