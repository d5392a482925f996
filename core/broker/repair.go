package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// Repair makes a journal that has lost records agree with itself again, and closes
// it. It returns a sentence for each change, and one for what is left.
func Repair(log journal.Log) (notes []string, err error) {
	b := New(Options{OpenLog: func(string) (journal.Log, error) { return log, nil }})
	defer b.Close()
	h, err := b.replayHost(naming.DefaultHost)
	if err != nil {
		return nil, err
	}
	h.lock()
	notes, err = h.repair()
	if err == nil {
		err = h.journal.Wait(h.journal.Tail())
	}
	h.mu.Unlock()
	return notes, errors.Join(err, h.journal.Close())
}

func (h *host) repair() ([]string, error) {
	var notes []string
	var highest uint64
	messages := 0
	for _, id := range slices.Sorted(maps.Keys(maps.Collect(h.index.All()))) {
		count, ranked := 0, false
		h.index.Queue(id).Inspect(queue.Any, func(e *queue.Entry) {
			count, highest, ranked = count+1, max(highest, e.ID), ranked || e.Priority > 0
		})
		messages += count
		if !topology.Queues.Has(h.journal, id) && count > 0 {
			// Only a queue that was declared over AMQP has all at priority 0, and new messages must not overtake them.
			found := policy.Definition{Name: fmt.Sprint("lost-and-found.", id), Declared: !ranked}
			topology.Queues.Set(h.journal, id, &found)
			notes = append(notes, fmt.Sprintf("a queue's definition was lost; its %d messages are now in /queue/%s", count, found.Name))
		}
	}
	if err := h.loadQueues(); err != nil {
		return nil, err
	}
	h.journal.SkipIDs(highest) // loadQueues has skipped those of the queues and logs

	dropped, err := topology.DropBrokenBindings(h.journal, func(name string) bool { return h.queues[name] != nil })
	if err != nil {
		return nil, err
	}
	return append(slices.Concat(notes, dropped), fmt.Sprintf("%d messages are queued", messages)), h.loadPrepared()
}
