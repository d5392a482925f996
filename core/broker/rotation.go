package broker

import (
	"cmp"
	"context"
	"maps"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// keys is what a host knows of encryption keys.
type keys struct {
	keyring
	// carried counts the sealed messages that have been given a new entry.
	carried uint64
	// lacking says which absent keys are needed, as of the last count.
	lacking []string
}

// Encryption is a count of a virtual host's messages, each once for every queue that holds it.
type Encryption struct {
	Keys []KeyUse // by name
	// Clear counts those that are stored in clear although their destination is encrypted.
	Clear int
	// Stale counts those and the ones under another key than their destination's or with derived values in clear.
	Stale int

	rewritten Changed
}

// applyKeys takes in the configuration's keys, and looks into those that have gone.
func (h *host) applyKeys() {
	ring := keyring{map[seal.ID]*seal.Key{}, map[seal.ID]string{}, map[seal.ID]string{}}
	for name, key := range h.config.Keys {
		ring.byID[key.ID()], ring.names[key.ID()] = key, name
	}
	for stored, name := range h.journal.All(encryptionTable) {
		if id := seal.IDOf([]byte(stored)); ring.byID[id] == nil {
			ring.absent[id] = name
		}
	}
	for _, problem := range h.strandedChannels() {
		h.log.Error(problem)
	}
	before := h.keys.absent
	if h.keys.keyring = ring; maps.Equal(before, ring.absent) {
		return
	}
	if h.keys.lacking = nil; len(ring.absent) > 0 {
		h.workers.Go(func() {
			h.lock()
			defer h.mu.Unlock()
			_, _ = h.survey(context.Background(), nil) // a journal that fails says so itself
		})
	}
}

// Encryption reads all of a virtual host's messages to count them. Traffic goes on meanwhile.
func (b *Broker) Encryption(ctx context.Context, vhost string) (Encryption, error) {
	return b.survey(ctx, vhost, nil)
}

// Reencrypt writes again each message that is not under the key that its destination
// now has. One whose destination has none takes the key named fallback, or if that is
// empty stays as it is. Messages keep their ids and their places, even those that are
// with a consumer. Then it erases all that the journal no longer needs, and so every
// older copy. It can be interrupted and repeated.
func (b *Broker) Reencrypt(ctx context.Context, vhost, fallback string, progress func(done, total int)) (Changed, error) {
	result, err := b.survey(ctx, vhost, &rewriting{fallback, progress})
	result.rewritten.Left = result.Stale
	return result.rewritten, err
}

type rewriting struct {
	fallback string
	progress func(done, total int) // it may not block
}

func (b *Broker) survey(ctx context.Context, vhost string, again *rewriting) (Encryption, error) {
	h := b.host(vhost)
	if h == nil {
		return Encryption{}, b.absent(vhost)
	}
	h.lock()
	defer h.mu.Unlock()
	if again != nil && again.fallback != "" && h.config.Keys[again.fallback] == nil {
		return Encryption{}, refuse(Invalid, "encryption_keys has no key of that name")
	}
	if !h.encrypts() && len(h.missingKeys())+len(h.keys.absent) == 0 {
		return Encryption{}, nil
	}
	result, err := h.survey(ctx, again)
	if err == nil && again != nil {
		err = h.eraseOldCopies(ctx)
	}
	return result, err
}

// eraseOldCopies lets go of the lock.
func (h *host) eraseOldCopies(ctx context.Context) error {
	if h.broker.budget.Disk()+int64(h.journal.EraseRoom()) > h.broker.volume.Load() {
		return errNoRoomToRewrite
	}
	switch err := h.journal.Erase(ctx); {
	case h.journal.Err() != nil:
		return h.unavailable(h.journal.Err())
	case err != nil && ctx.Err() == nil:
		return refuse(Locked, "the messages are re-encrypted, but not all older copies are erased, so repeat this later: %v", err)
	default:
		return err
	}
}

var errNoRoomToRewrite = refuse(NoSpace, "the journal has no room to write the messages again; what is done is kept, so repeat this once space has come back")

// survey counts, and rewrites too unless again is nil. It lets go of the lock.
func (h *host) survey(ctx context.Context, again *rewriting) (result Encryption, err error) {
	counts := map[seal.ID]int{}
	var m message.Message
	done, total := 0, 0
	for _, q := range h.byID {
		count, _ := q.Total()
		total += count
	}
	err = h.sweep(ctx, func(data []byte, sharers []resident) error {
		if done += len(sharers); again != nil && again.progress != nil {
			again.progress(min(done, total), total)
		}
		if m.Decode(data) != nil {
			return nil
		}
		derived := derivationOf
		switch q := sharers[0].queue; {
		case q.archive == nil || q.archive.record != Track:
			h.inferPassed(q, &m)
		case m.Seal == "" && !namesItem(&m):
			return nil // a stage has no body
		default:
			derived = func(*message.Message) derivation { return derivedInBeginning }
		}
		g := h.guardNow(&m, sharers)
		if g.key == nil && m.Seal != "" && again != nil {
			g = h.guardWith(again.fallback, labelOf(&m).home)
		}
		exposed := m.Seal != "" && derived(&m).showsIn(&m) // as an earlier release sealed it
		if g.key == nil && exposed {
			g = h.guardOfSealed(&m)
		}
		stale := g.key != nil && (m.Seal == "" || seal.IDOf(m.Body) != g.key.ID() || exposed)
		if stale && again != nil && h.reencrypt(&m, g, derived) {
			if err := h.putAgain(&m, sharers); err != nil {
				return err
			}
			stale = false
			result.rewritten.Messages += len(sharers)
			result.rewritten.Bytes += int64(bodySize(&m))
		}
		if m.Seal != "" {
			counts[seal.IDOf(m.Body)] += len(sharers)
		} else if stale {
			result.Clear += len(sharers)
		}
		if stale {
			result.Stale += len(sharers)
		}
		return nil
	})
	if result.rewritten.Messages > 0 {
		h.journal.Press()
		if lost := h.journal.Wait(h.journal.Tail()); lost != nil {
			err = h.unavailable(lost)
		}
	}
	if err == nil {
		h.countUncommitted(counts)
		result.Keys = h.keyUses(counts)
	}
	return result, err
}

// guardNow returns the guard that a stored message would have if it came today.
func (h *host) guardNow(m *message.Message, sharers []resident) (g guard) {
	if m.Seal != "" {
		g = h.guardAt(labelOf(m).home)
	} else if from := diedAt(m); from != (message.Destination{}) {
		g = h.guardAt(from)
	}
	if m.Destination.IsTopic() {
		g = cmp.Or(g, h.guardAt(m.Destination))
	}
	for i := 0; g.key == nil && i < len(sharers); i++ {
		if q := sharers[i].queue; q.archive != nil {
			g = h.guardAt(q.archive.of)
		} else if !q.holdsDelayed() {
			g = q.rules.guard
		}
	}
	if g.key == nil && m.Seal == "" && !m.Destination.IsQueue() {
		g = h.guardAhead(m) // it is one of several copies, or waits for a delayed exchange
	}
	if g.key == nil && sharers[0].queue.holdsDelayed() {
		g = sharers[0].queue.rules.guard
	}
	return g
}

// reencrypt seals a message under g. It returns false if the message's old key is missing.
func (h *host) reencrypt(m *message.Message, g guard, derived func(*message.Message) derivation) bool {
	var readers []message.Destination
	if m.Seal != "" {
		readers = labelOf(m).readers
		if _, err := h.keys.open(m, false); err != nil {
			return false
		}
	} else if from := diedAt(m); from != (message.Destination{}) && h.guardAt(from).key != nil {
		readers = []message.Destination{from, g.home}
	}
	h.noteKey(g)
	g.sealWith(derived(m), m, readers)
	return true
}

// putAgain gives entries another message, as copying forward does.
func (h *host) putAgain(m *message.Message, sharers []resident) error {
	if !h.broker.fits(len(m.Body)) {
		return errNoRoomToRewrite
	}
	places := make([]journal.Place, len(sharers))
	for i, r := range sharers {
		places[i] = journal.Place{Queue: r.queue.id, Entry: r.queue.Find(r.key).Entry}
	}
	h.journal.Put(&journal.Content{Head: m.AppendHead(nil), Body: m.Body}, places)
	for i, r := range sharers {
		r.queue.Find(r.key).Ref = places[i].Entry.Ref
		h.journal.Release(r.ref)
	}
	return nil
}
