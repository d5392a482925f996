package broker

import (
	"cmp"
	"maps"

	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

// Stored returns what Store has kept. It may be called before the first Configure,
// since what is stored can be part of the configuration.
func (b *Broker) Stored() (map[string]string, error) {
	if b.options.Placed {
		return b.storedIfHere()
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	h := b.host(naming.DefaultHost)
	if h == nil && b.early == nil {
		var err error
		b.early, err = b.replayHost(naming.DefaultHost)
		if err != nil {
			return nil, err
		}
	}
	if h == nil {
		h = b.early
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Collect(h.journal.All(hubDefinitions.Name)), h.journal.Err()
}

// Store keeps definitions of the whole hub, which mean nothing to the broker, in the
// default virtual host's journal. An empty value removes its key. The changes are
// all or nothing, and on disk when it returns.
func (b *Broker) Store(changes map[string]string) error {
	for key, value := range changes {
		if size := len(key) + len(value); size > journal.MaxItemSize {
			return refusal.New(refusal.TooLarge, "the definition of %.100s has %d bytes, and the limit is %d", key, size, journal.MaxItemSize)
		}
	}
	h := b.host(naming.DefaultHost)
	if h == nil {
		return cmp.Or(b.Ready(), b.absent(naming.DefaultHost))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.ended.Load(); err != nil {
		return err
	}
	h.journal.Begin()
	for key, value := range changes {
		if value == "" {
			hubDefinitions.Unset(h.journal, key)
		} else {
			hubDefinitions.Set(h.journal, key, value)
		}
	}
	h.journal.End()
	if err := h.journal.Wait(h.journal.Tail()); err != nil {
		return h.unavailable(err)
	}
	return nil
}

// Backup passes on the records of a virtual host's journal, after telling start
// their range. A log that holds just these, under the same numbers, opens with all
// that had been confirmed when Backup was called. Traffic goes on meanwhile, but no
// space is reclaimed.
func (b *Broker) Backup(name string, start func(first, last uint64) error, each func(seq uint64, record []byte) error) error {
	h, err := b.lockServing(name)
	if err != nil {
		return err
	}
	defer h.mu.Unlock()
	return h.journal.Copy(start, each)
}

// hubDefinitions is what Broker.Store keeps.
var hubDefinitions = table.Table[string, string]{Name: "stored", Key: table.Text, Value: table.Text}
