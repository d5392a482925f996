package vhosts

import (
	"cmp"
	"maps"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

// hubDefinitions is what Store keeps.
var hubDefinitions = table.Table[string, string]{Name: "stored", Key: table.Text, Value: table.Text}

// storedIn needs the virtual host's lock.
func storedIn(v *broker.VirtualHost) map[string]string {
	return maps.Collect(v.Journal().All(hubDefinitions.Name))
}

// Stored returns what Store has kept. It may be called before the first Configure,
// since what is stored can be part of the configuration.
func (m *Manager) Stored() (map[string]string, error) {
	if m.options.Placed {
		return m.storedIfHere()
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	v := cmp.Or(m.host(naming.DefaultHost), m.early)
	if v == nil {
		var err error
		v, err = m.replay(naming.DefaultHost)
		if err != nil {
			return nil, err
		}
		m.early = v
	}
	v.Lock()
	defer v.Unlock()
	return storedIn(v), v.Journal().Err()
}

// storedIfHere returns only what is synced, since other nodes will act on it.
func (m *Manager) storedIfHere() (map[string]string, error) {
	v := m.host(naming.DefaultHost)
	if v == nil {
		return nil, broker.ErrMoving(naming.DefaultHost)
	}
	v.Lock()
	defer v.Unlock()
	if err := v.Err(); err != nil {
		return nil, err
	}
	stored := storedIn(v)
	if err := m.unlockAndSync(v); err != nil {
		return nil, err
	}
	return stored, nil
}

// Store keeps definitions of the whole hub, which mean nothing to the broker, in the
// default virtual host's journal. An empty value removes its key. The changes are
// all or nothing, and on disk when it returns.
func (m *Manager) Store(changes map[string]string) error {
	for key, value := range changes {
		if size := len(key) + len(value); size > journal.MaxItemSize {
			return refusal.New(refusal.TooLarge, "the definition of %.100s has %d bytes, and the limit is %d", key, size, journal.MaxItemSize)
		}
	}
	v, err := m.control.Find(naming.DefaultHost)
	if err != nil {
		return cmp.Or(m.Ready(), err)
	}
	v.Lock()
	defer v.Unlock()
	if err := v.Err(); err != nil {
		return err
	}
	j := v.Journal()
	j.Begin()
	for key, value := range changes {
		if value == "" {
			hubDefinitions.Unset(j, key)
		} else {
			hubDefinitions.Set(j, key, value)
		}
	}
	j.End()
	return m.unlockAndSync(v)
}

// unlockAndSync lets go of the lock until all that has been journalled is on disk.
func (m *Manager) unlockAndSync(v *broker.VirtualHost) error {
	if err := v.Journal().Wait(v.Journal().Tail()); err != nil {
		return m.unavailable(v, err)
	}
	return nil
}
