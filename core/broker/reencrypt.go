package broker

import (
	"cmp"
	"context"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/seal"
)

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
	for _, problem := range h.strandedChannels() {
		h.log.Error(problem)
	}
	if !h.keys.Configure(h.config.Keys) {
		return
	}
	h.lackingKeys = nil
	if h.keys.AnyAbsent() {
		h.workers.Go(func() {
			h.lock()
			defer h.mu.Unlock()
			_, _ = h.countEncrypted(context.Background(), nil) // a journal that fails says so itself
		})
	}
}

// Encryption reads all of a virtual host's messages to count them. Traffic goes on meanwhile.
func (b *Broker) Encryption(ctx context.Context, vhost string) (Encryption, error) {
	return b.countEncrypted(ctx, vhost, nil)
}

// Reencrypt writes again each message that is not under the key that its destination
// now has. One whose destination has none takes the key named fallback, or if that is
// empty stays as it is. Messages keep their ids and their places, even those that are
// with a consumer. Then it erases all that the journal no longer needs, and so every
// older copy. It can be interrupted and repeated.
func (b *Broker) Reencrypt(ctx context.Context, vhost, fallback string, progress func(done, total int)) (Changed, error) {
	result, err := b.countEncrypted(ctx, vhost, &rewriting{fallback, progress})
	result.rewritten.Left = result.Stale
	return result.rewritten, err
}

type rewriting struct {
	fallback string
	progress func(done, total int) // it may not block
}

func (b *Broker) countEncrypted(ctx context.Context, vhost string, again *rewriting) (Encryption, error) {
	h := b.host(vhost)
	if h == nil {
		return Encryption{}, b.absent(vhost)
	}
	h.lock()
	defer h.mu.Unlock()
	if again != nil && again.fallback != "" && h.config.Keys[again.fallback] == nil {
		return Encryption{}, refusal.New(refusal.Invalid, "encryption_keys has no key of that name")
	}
	if !h.keys.Any() && !h.keys.AnyAbsent() && len(h.missingKeys()) == 0 {
		return Encryption{}, nil
	}
	result, err := h.countEncrypted(ctx, again)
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
		return refusal.New(refusal.Locked, "the messages are re-encrypted, but not all older copies are erased, so repeat this later: %v", err)
	default:
		return err
	}
}

var errNoRoomToRewrite = refusal.New(refusal.NoSpace, "the journal has no room to write the messages again; what is done is kept, so repeat this once space has come back")

// countEncrypted counts, and rewrites too unless again is nil. It lets go of the lock.
func (h *host) countEncrypted(ctx context.Context, again *rewriting) (result Encryption, err error) {
	counts := map[seal.ID]int{}
	var m message.Message
	done, total := 0, 0
	for _, q := range h.byID {
		count, _ := q.Total()
		total += count
	}
	err = h.visitStored(ctx, func(data []byte, sharers []storedEntry) error {
		if done += len(sharers); again != nil && again.progress != nil {
			again.progress(min(done, total), total)
		}
		if m.Decode(data) != nil {
			return nil
		}
		derived := annotation.DerivationOf
		switch q := sharers[0].queue; {
		case q.archive == nil || q.archive.record != Track:
			h.inferPassed(q, &m)
		case m.Seal == "" && !namesItem(&m):
			return nil // a stage has no body
		default:
			derived = func(*message.Message) annotation.Derivation { return derivedInBeginning }
		}
		sealer := h.currentSealer(&m, sharers)
		if sealer.Key == nil && m.Seal != "" && again != nil {
			sealer = h.keys.Sealer(again.fallback, encryption.LabelOf(&m).Home)
		}
		exposed := m.Seal != "" && encryption.ShowsDerived(derived(&m), &m) // as an earlier release sealed it
		if sealer.Key == nil && exposed {
			sealer = h.keys.SealerOf(&m)
		}
		stale := sealer.Key != nil && (m.Seal == "" || seal.IDOf(m.Body) != sealer.Key.ID() || exposed)
		if stale && again != nil && h.reencrypt(&m, sealer, derived) {
			if err := h.putAgain(&m, sharers); err != nil {
				return err
			}
			stale = false
			result.rewritten.Messages += len(sharers)
			result.rewritten.Bytes += int64(encryption.BodySize(&m))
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

// currentSealer returns the sealer that a stored message would have if it came today.
func (h *host) currentSealer(m *message.Message, sharers []storedEntry) (sealer encryption.Sealer) {
	if m.Seal != "" {
		sealer = h.sealerAt(encryption.LabelOf(m).Home)
	} else if from := rewrite.DiedAt(m); from != (message.Destination{}) {
		sealer = h.sealerAt(from)
	}
	if m.Destination.IsTopic() {
		sealer = cmp.Or(sealer, h.sealerAt(m.Destination))
	}
	for i := 0; sealer.Key == nil && i < len(sharers); i++ {
		if q := sharers[i].queue; q.archive != nil {
			sealer = h.sealerAt(q.archive.of)
		} else if !q.HoldsDelayed() {
			sealer = q.sealer
		}
	}
	if sealer.Key == nil && m.Seal == "" && !m.Destination.IsQueue() {
		sealer = h.sealerAhead(m) // it is one of several copies, or waits for a delayed exchange
	}
	if sealer.Key == nil && sharers[0].queue.HoldsDelayed() {
		sealer = sharers[0].queue.sealer
	}
	return sealer
}

// reencrypt seals a message under g. It returns false if the message's old key is missing.
func (h *host) reencrypt(m *message.Message, sealer encryption.Sealer, derived func(*message.Message) annotation.Derivation) bool {
	var readers []message.Destination
	if m.Seal != "" {
		readers = encryption.LabelOf(m).Readers
		if _, err := h.keys.Open(m, false); err != nil {
			return false
		}
	} else if from := rewrite.DiedAt(m); from != (message.Destination{}) && h.sealerAt(from).Key != nil {
		readers = []message.Destination{from, sealer.Home}
	}
	h.keys.Use(sealer)
	sealer.SealWith(derived(m), m, readers)
	return true
}

// putAgain gives entries another message, as copying forward does.
func (h *host) putAgain(m *message.Message, sharers []storedEntry) error {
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
