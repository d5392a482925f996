package broker

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/refusal"
)

const (
	// A link remembers its latest keys, and is forgotten once it has been unused for linkLife.
	maxLinkKeys = 32 << 10
	linkLife    = 30 * 24 * time.Hour
	// With many links, they share allLinkKeys equally.
	maxLinks    = 1000
	allLinkKeys = 4 << 20
)

// In the journal a key is the hash of its link and its own. Its value is its
// place in the link's order and its time, in eight bytes each.
const linkHash = 12

type (
	linkID  [linkHash]byte
	linkKey [2 * linkHash]byte
)

// links remember the latest keys of each sender that names its sends by Once.Key.
type links map[linkID]*link

type link struct {
	keys  []linkKey // oldest first
	count uint64
	used  int64 // in seconds
}

func (once Once) linkKey(c *Conn) (key linkKey) {
	link, own := sha256.Sum256([]byte(c.ownName(once.Link))), sha256.Sum256([]byte(once.Key))
	copy(key[:linkHash], link[:])
	copy(key[linkHash:], own[:])
	return key
}

func (all links) has(c *Conn, once Once) (bool, error) {
	key := once.linkKey(c)
	switch {
	case len(once.Link) > maxOnceName || len(once.Key) > maxOnceName:
		return false, refusal.New(refusal.Invalid, "a link's name and a key may have %d bytes each", maxOnceName)
	case all[linkID(key[:])] == nil && len(all) >= maxLinks:
		return false, refusal.New(refusal.Full, "%d links send to vhost '%s', which is the limit", len(all), c.host.name)
	}
	_, seen := c.host.journal.Get(linkTable, string(key[:]))
	return seen, nil
}

func (all links) note(c *Conn, once Once) {
	h, key := c.host, once.linkKey(c)
	l := all.of(key)
	l.keys, l.count, l.used = append(l.keys, key), l.count+1, h.now.Unix()
	var value [16]byte
	binary.BigEndian.PutUint64(value[:], l.count)
	binary.BigEndian.PutUint64(value[8:], uint64(l.used))
	h.journal.Set(linkTable, string(key[:]), string(value[:]))
	// Two at a time, so that a link comes down to a share that has shrunk.
	h.forgetLinkKeys(l, min(2, len(l.keys)-min(maxLinkKeys, allLinkKeys/len(all))))
}

func (all links) of(key linkKey) *link {
	id := linkID(key[:])
	if all[id] == nil {
		all[id] = &link{}
	}
	return all[id]
}

func (h *host) forgetLinkKeys(l *link, n int) {
	for range n {
		h.journal.Unset(linkTable, string(l.keys[0][:]))
		l.keys = l.keys[1:]
	}
}

func (h *host) expireLinks() {
	oldest := h.secondsAgo(linkLife)
	for id, l := range h.links {
		if l.used < oldest {
			if h.forgetLinkKeys(l, min(len(l.keys), sliceSize)); len(l.keys) == 0 {
				delete(h.links, id)
			}
			return
		}
	}
}

func (h *host) loadLinks() {
	type stored struct{ key, value string }
	var all []stored
	for key, value := range h.journal.All(linkTable) {
		all = append(all, stored{key, value})
	}
	slices.SortFunc(all, func(a, b stored) int { return cmp.Compare(a.value, b.value) })
	h.links = links{}
	for _, each := range all {
		key, value := linkKey([]byte(each.key)), []byte(each.value)
		l := h.links.of(key)
		l.keys, l.count, l.used = append(l.keys, key), binary.BigEndian.Uint64(value), int64(binary.BigEndian.Uint64(value[8:]))
	}
}
