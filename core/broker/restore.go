package broker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// restore turns what replay has left into a host that can serve. Replay itself
// consults no clock and no configuration; both come in here. It lets go of the lock
// to finish interrupted imports and moves.
func (h *host) restore(config *policy.Config) error {
	for _, load := range []func() error{
		h.loadQueues, h.loadRouting, func() error { return h.upgrade.Load(h.journal) },
		h.loadMarks, h.loadPrepared, h.loadPauses, h.namespace.Load, h.history.Load,
		func() error { return h.keys.Load(h.journal) }, func() error { return h.dedup.Load(h.journal, h.now, h.uptime) },
	} {
		if err := load(); err != nil {
			return err
		}
	}
	h.apply(config)
	for _, q := range h.byID {
		for e := range q.After(queue.Start) {
			e.Redelivered = e.Failures > 0 || e.ID <= q.mark(e.Priority).upTo
			switch {
			case e.Flags&preparedFlag != 0:
				q.prepared++
			case deadLetterReason(e) != 0:
				h.tasks = append(h.tasks, task{queue: q, key: e.Key()})
			default:
				state := h.schedule(q, &e.Entry)
				if state == queue.Delayed && h.due(&e.Entry) && h.pauses.WasVisible(&q.Definition, &e.Entry) {
					state = queue.Ready
				}
				q.Set(e, state)
			}
		}
		q.notePeak()
		h.finishDelete(q)
	}
	wake(h.wakeTasks)
	return h.bulk.Recover()
}

// loadQueues gives the entries that replay has collected their queues' definitions.
func (h *host) loadQueues() error {
	definitions, err := topology.Queues.Load(h.journal)
	if err != nil {
		return err
	}
	for id, q := range h.byID {
		if count, _ := q.Total(); definitions[id] == nil && count > 0 {
			return fmt.Errorf("the journal holds %d messages for queue number %d, but not that queue's definition; restore the data folder from a backup", count, id)
		} else if definitions[id] == nil {
			delete(h.byID, id)
		}
	}
	for id, definition := range definitions {
		if id > h.journal.LastID() {
			h.journal.SkipIDs(id) // the record that reserved it has been lost
		}
		q := cmp.Or(h.byID[id], &Queue{id: id})
		if k, isLog := history.KeyOf(definition.Name); isLog {
			delete(h.byID, id)
			err = errors.Join(err, h.history.Restore(k, id, definition, q.Entries()))
			continue
		}
		h.byID[id], q.Definition, q.Durable = q, *definition, true
		if !q.Deleted {
			h.register(q)
		}
	}
	return err
}

func (h *host) loadRouting() error {
	err := h.topology.Load(func(name string) topology.Queue {
		if q := h.queues[name]; q != nil {
			return q
		}
		return nil
	})
	for _, q := range h.queues {
		h.topology.BindVirtualTopic(q)
	}
	return err
}
