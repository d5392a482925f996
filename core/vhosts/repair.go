package vhosts

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/internal/prepared"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// Repair makes a journal that has lost records agree with itself again, and closes
// it. It returns a sentence for each change, and one for what is left.
func Repair(log journal.Log) (notes []string, err error) {
	var mu sync.Mutex
	var budget journal.Budget
	limits := policy.Limits{}.OrDefaults()
	budget.Memory.SetLimit(limits.Memory)
	budget.SetLimit(limits.Disk)
	j := journal.New(log, &mu, unserved{slog.New(slog.DiscardHandler)}, &budget, journal.DefaultSizes)
	index := queue.NewIndex(j)
	if err := j.Open(index); err != nil {
		_ = j.Close() // it would repeat err
		return nil, err
	}
	mu.Lock()
	notes, err = repair(j, index)
	if err == nil {
		err = j.Wait(j.Tail())
	}
	mu.Unlock()
	return notes, errors.Join(err, j.Close())
}

func repair(j *journal.Journal, index *queue.Index) ([]string, error) {
	var notes []string
	var highest uint64
	messages := 0
	for _, id := range slices.Sorted(maps.Keys(maps.Collect(index.All()))) {
		count, ranked := 0, false
		index.Queue(id).Inspect(queue.Any, func(e *queue.Entry) {
			count, highest, ranked = count+1, max(highest, e.ID), ranked || e.Priority > 0
		})
		messages += count
		if !topology.Queues.Has(j, id) && count > 0 {
			// Only a queue that was declared over AMQP has all at priority 0, and new messages must not overtake them.
			found := policy.Definition{Name: fmt.Sprint("lost-and-found.", id), Declared: !ranked}
			topology.Queues.Set(j, id, &found)
			notes = append(notes, fmt.Sprintf("a queue's definition was lost; its %d messages are now in /queue/%s", count, found.Name))
		}
	}
	definitions, err := topology.Queues.Load(j)
	if err != nil {
		return nil, err
	}
	queues := map[string]bool{}
	for id, d := range definitions {
		highest = max(highest, id)
		if _, isLog := history.KeyOf(d.Name); !isLog && !d.Deleted {
			queues[d.Name] = true
		}
	}
	j.SkipIDs(highest) // the record that reserved it may have been lost

	dropped, err := topology.DropBrokenBindings(j, func(name string) bool { return queues[name] })
	if err != nil {
		return nil, err
	}
	notes = append(slices.Concat(notes, dropped), fmt.Sprintf("%d messages are queued", messages))
	return notes, new(prepared.Set).Load(j) // a start would refuse a damaged one
}
