package encryption

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// A Keyring is the keys that a host has, by id, and the names of those that it has
// used and has no longer. It never changes, so it can be used without the lock.
type Keyring struct {
	byID   map[seal.ID]*seal.Key
	names  map[seal.ID]string
	absent map[seal.ID]string
}

// Open gives m its plain body, detail and derived values. With withHead, it returns m's binary form.
func (r Keyring) Open(m *message.Message, withHead bool) (data []byte, err error) {
	id := seal.IDOf(m.Body)
	key := r.byID[id]
	if key == nil {
		return nil, MissingKey{id, r.absent[id]}
	}
	plain, l := *m, LabelOf(m)
	plain.Seal = ""
	if value, _ := m.Properties.Get(message.DeadDetailProperty); value.String() == hiddenDetail {
		if detail, err := key.Open(nil, []byte(l.detail)); err == nil {
			plain.Properties = slices.Clone(m.Properties)
			plain.Properties.Set(message.DeadDetailProperty, message.String(string(detail)))
		}
	}
	if err := l.restoreDerived(&plain, key); err != nil {
		return nil, err
	}
	if withHead {
		data = plain.AppendHead(make([]byte, 0, len(m.Body)+128))
	}
	head := len(data)
	data, err = key.Open(data, m.Body)
	if err != nil {
		return nil, err
	}
	*m = plain
	m.Body = data[head:]
	return data, nil
}

// WithDerived returns m as routing and grouping have to see it: with its derived values, if
// their key is there. The body stays sealed, and the result is not to be stored.
func (r Keyring) WithDerived(m *message.Message) *message.Message {
	if m.Seal == "" {
		return m
	}
	l, key, whole := LabelOf(m), r.byID[seal.IDOf(m.Body)], *m
	if key == nil {
		return m
	}
	if err := l.restoreDerived(&whole, key); err != nil {
		return m
	}
	return &whole
}

// A MissingKey is why a body cannot be opened.
type MissingKey struct {
	ID   seal.ID
	Name string
}

func (m MissingKey) Error() string {
	return fmt.Sprintf("the key with the id %s, once named %q, is not among encryption_keys; put it back under any name, and reload", m.ID, m.Name)
}
