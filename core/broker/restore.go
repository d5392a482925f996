package broker

import (
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// restore turns what replay has left into a host that can serve. Replay itself
// consults no clock and no configuration; both come in here.
func (h *host) restore(config *policy.Config) error {
	if err := h.loadQueues(); err != nil {
		return err
	}
	if err := h.loadRouting(); err != nil {
		return err
	}
	for _, q := range h.queues {
		h.linkVirtualTopic(q)
	}
	if err := h.loadAnnotated(); err != nil {
		return err
	}
	if err := h.keys.Load(h.journal); err != nil {
		return err
	}
	h.loadMarks()
	h.loadDedupKeys()
	if err := h.loadPrepared(); err != nil {
		return err
	}
	if err := h.loadPauses(); err != nil {
		return err
	}
	if err := h.loadCommunity(); err != nil {
		return err
	}
	h.loadSeries()
	h.loadLinks()
	if err := h.loadHistory(); err != nil {
		return err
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
				if state == queue.Delayed && h.due(&e.Entry) && h.wasVisible(q, &e.Entry) {
					state = queue.Ready
				}
				q.Set(e, state)
			}
		}
		q.notePeak()
		h.finishDelete(q)
	}
	wake(h.wakeTasks)
	if err := h.finishImports(); err != nil {
		return err
	}
	return h.finishJob()
}
