package broker

import (
	"context"
	"errors"

	"github.com/sluicemq/sluice/core/bulk"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/rekey"
	"github.com/sluicemq/sluice/core/seal"
)

// Encryption reads all of a virtual host's messages to count them. Traffic goes on meanwhile.
func (b *Broker) Encryption(ctx context.Context, vhost string) (rekey.Report, error) {
	h, err := b.lockServing(vhost)
	if err != nil {
		return rekey.Report{}, err
	}
	defer h.mu.Unlock()
	report, err := h.rekey.Count(ctx)
	return report, h.orUnavailable(err)
}

// Reencrypt is rekey.Rekeyer.Reencrypt. It then erases all that the journal no longer needs,
// and so every older copy. It can be interrupted and repeated.
func (b *Broker) Reencrypt(ctx context.Context, vhost, fallback string, progress func(done, total int)) (bulk.Changed, error) {
	h, err := b.lockServing(vhost)
	if err != nil {
		return bulk.Changed{}, err
	}
	defer h.mu.Unlock()
	work := h.rekey.HasWork()
	report, err := h.rekey.Reencrypt(ctx, fallback, progress)
	if err == nil && work {
		err = h.unlockAndErase(ctx)
	}
	return bulk.Changed{Messages: report.Rewritten, Bytes: report.RewrittenBytes, Left: report.Stale}, h.orUnavailable(err)
}

func (h *host) unlockAndErase(ctx context.Context) error {
	h.unlockAndAwaitReclaim(h.journal.EraseRoom())
	if !h.broker.budget.VolumeHoldsNow(int64(h.journal.EraseRoom())) {
		return rekey.ErrNoRoom
	}
	err := h.journal.Erase(ctx)
	if err != nil && ctx.Err() == nil {
		return refusal.New(refusal.Locked, "the messages are re-encrypted, but not all older copies are erased, so repeat this later: %v", err)
	}
	return err
}

// orUnavailable returns err, unless the journal has failed.
func (h *host) orUnavailable(err error) error {
	if cause := h.journal.Err(); err != nil && cause != nil {
		return h.unavailable(cause)
	}
	return err
}

// KeptKeyUses counts the messages under each key in the log of a virtual host that nobody
// serves. It writes nothing, and closes the log.
func (b *Broker) KeptKeyUses(ctx context.Context, vhost string, log journal.Log) (uses []rekey.KeyUse, err error) {
	h := b.newHost(vhost, log, new(journal.Budget))
	h.ended.Store(errStopping) // so that a failure starts no recovery
	defer func() { err = errors.Join(err, h.journal.Close()) }()
	if err := h.journal.OpenToRead(h.index); err != nil {
		return nil, err
	}
	h.lock()
	defer h.mu.Unlock()
	return h.rekey.CountKept(ctx, h.index)
}

// applyKeys takes in the configuration's keys, and looks into those that have gone.
func (h *host) applyKeys() {
	lacksKeys := h.rekey.Configure()
	if lacksKeys {
		h.workers.Go(func() {
			h.lock()
			defer h.mu.Unlock()
			_, _ = h.rekey.Count(context.Background()) // a journal that fails says so itself
		})
	}
}

func (v *hostView) Uncommitted(counts map[seal.ID]int) {
	for _, c := range v.conns {
		for s := range c.sessions {
			for _, tx := range s.txs {
				for _, send := range tx.sends {
					for i := range send.placements {
						if p := &send.placements[i]; message.Sealed(p.content.Head) {
							counts[seal.IDOf(p.content.Body)] += max(len(p.queues), 1)
						}
					}
				}
			}
		}
	}
}
