package encryption

import (
	"maps"

	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// namesByID has the name of each key that has been used, for the error that its absence would cause.
var namesByID = table.Table[seal.ID, string]{
	Name: "encryption", Value: table.Text,
	Key: table.Codec[seal.ID]{
		Encode: func(id seal.ID) string { return string(id[:]) },
		Decode: func(text string) (seal.ID, error) {
			return seal.IDOf([]byte(text)), table.WantSize(text, len(seal.ID{}))
		},
	},
}

// Keys are what one virtual host knows of encryption keys. Its methods need that host's lock.
type Keys struct {
	Keyring
	// Relinked counts the sealed messages that have been given a new entry.
	Relinked uint64

	journal *journal.Journal
	byName  map[string]*seal.Key
	used    map[seal.ID]string
}

// Load reads which keys the journal has used. None is available before Configure.
func (k *Keys) Load(j *journal.Journal) (err error) {
	k.journal = j
	k.used, err = namesByID.Load(j)
	return err
}

// Configure takes in the configuration's keys, and reports whether that changes which of the used ones are absent.
func (k *Keys) Configure(byName map[string]*seal.Key) (changed bool) {
	ring := Keyring{byID: map[seal.ID]*seal.Key{}, names: map[seal.ID]string{}, absent: map[seal.ID]string{}}
	for name, key := range byName {
		ring.byID[key.ID()], ring.names[key.ID()] = key, name
	}
	for id, name := range k.used {
		if ring.byID[id] == nil {
			ring.absent[id] = name
		}
	}
	changed = !maps.Equal(k.absent, ring.absent)
	k.Keyring, k.byName = ring, byName
	return changed
}

// Any reports whether there is a key to encrypt with.
func (k *Keys) Any() bool { return len(k.byName) > 0 }

// AnyAbsent reports whether a key that has been used is no longer configured.
func (k *Keys) AnyAbsent() bool { return len(k.absent) > 0 }

// Has reports whether a key is configured.
func (k *Keys) Has(id seal.ID) bool { return k.byID[id] != nil }

// LastName returns the name under which a key was last used.
func (k *Keys) LastName(id seal.ID) string { return k.used[id] }

// ForgetUnneeded forgets the absent keys under which no message has been counted.
func (k *Keys) ForgetUnneeded(counts map[seal.ID]int) {
	for id := range k.absent {
		if counts[id] == 0 {
			namesByID.Unset(k.journal, id)
			delete(k.used, id)
		}
	}
}

// Sealer returns the one that encrypts for a destination with the named key, or none if there is no such key.
func (k *Keys) Sealer(key string, home message.Destination) Sealer {
	if found := k.byName[key]; found != nil {
		return Sealer{found, key, home}
	}
	return Sealer{}
}

// SealerOf returns the one under which m is sealed, or none if its key is missing.
func (k *Keys) SealerOf(m *message.Message) Sealer {
	return k.Sealer(k.names[seal.IDOf(m.Body)], LabelOf(m).Home)
}

// Use must come before anything that a sealer has made is journalled.
func (k *Keys) Use(s Sealer) {
	if id := s.Key.ID(); k.used[id] != s.Name {
		k.used[id] = s.Name
		namesByID.Set(k.journal, id, s.Name)
	}
}

// Seal encrypts m, unless it is encrypted already or s is none.
func (k *Keys) Seal(s Sealer, m *message.Message, readers []message.Destination) {
	if s.Key != nil && m.Seal == "" {
		k.Use(s)
		s.Seal(m, readers)
	}
}

// SealDetail moves the dead_detail that a sealed message has just been given into its label.
func (k *Keys) SealDetail(m *message.Message) {
	if m.Seal != "" {
		l := LabelOf(m)
		l.hideDetail(m, k.byID[seal.IDOf(m.Body)])
		m.Seal = l.encode()
	}
}

// OpenForSteps opens a sealed message, and returns how what is made of it has to be sealed.
func (k *Keys) OpenForSteps(m *message.Message) (Sealing, error) {
	was := Sealing{k.SealerOf(m), LabelOf(m).Readers}
	_, err := k.Open(m, false)
	return was, err
}
