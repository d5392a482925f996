package dedup

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/internal/table"
)

const (
	// A link remembers its latest keys, and is forgotten once it has been unused for linkLife.
	maxLinkKeys = 32 << 10
	linkLife    = 30 * 24 * time.Hour
	// MaxLinks is how many there may be. With many, they share allLinkKeys equally.
	MaxLinks    = 1000
	allLinkKeys = 4 << 20

	linkHashSize = 12
)

type linkID [linkHashSize]byte

// A LinkKey is the hash of a link's name, and that of one of its keys.
type LinkKey [2 * linkHashSize]byte

type link struct {
	keys []LinkKey // oldest first
	last linkUse
}

// A linkUse is a key's place in its link's order, and its time in seconds.
type linkUse struct{ number, time uint64 }

var linkKeys = table.Table[LinkKey, linkUse]{
	Name: "links",
	Key: table.Codec[LinkKey]{
		Encode: func(key LinkKey) string { return string(key[:]) },
		Decode: func(text string) (key LinkKey, _ error) {
			copy(key[:], text)
			return key, table.WantSize(text, len(key))
		},
	},
	Value: table.Codec[linkUse]{
		Encode: func(use linkUse) string {
			return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), use.number), use.time))
		},
		Decode: func(text string) (linkUse, error) {
			var b [16]byte
			copy(b[:], text)
			return linkUse{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])}, table.WantSize(text, len(b))
		},
	},
}

// KeyOnLink returns the stored form of a key on one of a user's links.
func KeyOnLink(user, link, key string) (stored LinkKey) {
	linkHash, keyHash := sha256.Sum256([]byte(ownName(user, link))), sha256.Sum256([]byte(key))
	copy(stored[:linkHashSize], linkHash[:])
	copy(stored[linkHashSize:], keyHash[:])
	return stored
}

// ownName keeps one user's series and links apart from another's.
func ownName(user, name string) string { return user + "\x00" + name }

// HasRoomFor reports whether the key's link is known, or there may be one more.
func (s *Store) HasRoomFor(key LinkKey) bool {
	return s.links[linkID(key[:])] != nil || len(s.links) < MaxLinks
}

// SeenOnLink reports whether a key is among its link's latest.
func (s *Store) SeenOnLink(key LinkKey) bool { return linkKeys.Has(s.journal, key) }

// NoteOnLink adds a key to its link's latest.
func (s *Store) NoteOnLink(key LinkKey, now time.Time) {
	l := s.linkOf(key)
	l.keys, l.last = append(l.keys, key), linkUse{l.last.number + 1, uint64(now.Unix())}
	linkKeys.Set(s.journal, key, l.last)
	// Two at a time, so that a link comes down to a share that has shrunk.
	s.forgetLinkKeys(l, min(2, len(l.keys)-min(maxLinkKeys, allLinkKeys/len(s.links))))
}

func (s *Store) linkOf(key LinkKey) *link {
	id := linkID(key[:])
	if s.links[id] == nil {
		s.links[id] = &link{}
	}
	return s.links[id]
}

func (s *Store) forgetLinkKeys(l *link, n int) {
	for range n {
		linkKeys.Unset(s.journal, l.keys[0])
		l.keys = l.keys[1:]
	}
}

func (s *Store) expireLinks(now time.Time, limit int) {
	for id, l := range s.links {
		if int64(l.last.time) < now.Add(-linkLife).Unix() {
			s.forgetLinkKeys(l, min(len(l.keys), limit))
			if len(l.keys) == 0 {
				delete(s.links, id)
			}
			return
		}
	}
}

func (s *Store) loadLinks() error {
	type row struct {
		key LinkKey
		use linkUse
	}
	var all []row
	err := linkKeys.Each(s.journal, func(key LinkKey, use linkUse) { all = append(all, row{key, use}) })
	slices.SortFunc(all, func(a, b row) int { return cmp.Compare(a.use.number, b.use.number) })
	s.links = map[linkID]*link{}
	for _, each := range all {
		l := s.linkOf(each.key)
		l.keys, l.last = append(l.keys, each.key), each.use
	}
	return err
}
