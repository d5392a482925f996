package broker

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// maxDedupKeys bounds a virtual host's window in size, as limits.dedup_window does in time.
const maxDedupKeys = 1_000_000

const dedupHashSize = 16

type dedupKey struct {
	hash string
	at   time.Duration // in uptime; the journal has the time of day
}

// dedupHash is per sender and destination, so that nobody can suppress another's message.
func dedupHash(m *message.Message) string {
	identity := message.Message{Sender: m.Sender, Destination: m.Destination, DedupKey: m.DedupKey}
	sum := sha256.Sum256(identity.AppendHead(nil))
	return string(sum[:dedupHashSize])
}

func (h *host) seen(hash string) bool {
	_, seen := h.journal.Get(dedupTable, hash)
	return seen
}

// noteDedupKey leaves the key with a prepared transaction, if there is one, until that is committed.
func (h *host) noteDedupKey(hash string, p *prepared) {
	if p != nil {
		p.dedupKeys = append(p.dedupKeys, hash)
		return
	}
	key := dedupKey{hash, h.broker.uptime()}
	h.journal.Set(dedupTable, key.hash, strconv.FormatInt(h.now.Unix(), 10))
	if h.repeats = append(h.repeats, key); len(h.repeats) > maxDedupKeys {
		h.forgetDedupKey()
	}
}

func (h *host) forgetDedupKey() {
	h.journal.Unset(dedupTable, h.repeats[0].hash)
	h.repeats[0], h.repeats = dedupKey{}, h.repeats[1:]
}

func (h *host) expireDedupKeys() {
	oldest := h.broker.uptime() - h.broker.limits.Load().DedupWindow
	for n := 1; len(h.repeats) > 0 && h.repeats[0].at < oldest; n++ {
		if h.forgetDedupKey(); n%sliceSize == 0 {
			h.yieldLock()
		}
	}
}

func (h *host) loadDedupKeys() {
	for hash, text := range h.journal.All(dedupTable) {
		at, _ := strconv.ParseInt(text, 10, 64)
		h.repeats = append(h.repeats, dedupKey{hash, h.broker.uptime() - max(h.now.Sub(time.Unix(at+1, 0)), 0)})
	}
	slices.SortFunc(h.repeats, func(a, b dedupKey) int { return cmp.Compare(a.at, b.at) })
}
