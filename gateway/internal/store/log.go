package store

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/segment"
)

// hostLog is a journal.Log that keeps its host's mark up to date.
type hostLog struct {
	*segment.Log
	host *host
}

func (l hostLog) Append(first uint64, records []journal.Record) (int, error) {
	n, err := l.Log.Append(first, records)
	if err != nil {
		return 0, l.host.explain("write to", err)
	}
	l.host.mark.confirm(first + uint64(n) - 1)
	return n, nil
}

func (l hostLog) Read(first, last uint64, each func(seq uint64, record []byte) error) error {
	var refusal error
	err := l.Log.Read(first, last, func(seq uint64, record []byte) error {
		refusal = each(seq, record)
		return refusal
	})
	if err != nil && refusal == nil {
		return l.host.explain("read", err)
	}
	return err
}

func (l hostLog) Purge(before uint64) error {
	_, last, err := l.Bounds()
	if err == nil && before <= last+1 {
		// The mark goes first, or the next start could take the purge for damage.
		err = l.host.mark.save(func(at *position) { at.floor = max(at.floor, before) })
	}
	if err == nil {
		err = l.Log.Purge(before)
	}
	if err != nil {
		return l.host.explain("purge", err)
	}
	return nil
}

// explain names the journal and, if records have been lost, the ways out.
func (h *host) explain(verb string, err error) error {
	const ways = "restore the data folder from a backup, salvage the rest with sluice repair"
	if short, ok := errors.AsType[*segment.ShortError](err); ok {
		return fmt.Errorf("the journal of virtual host %q in %s ends at record %d, but %d were confirmed; %s, or delete %s to go on without the lost records",
			h.name, h.dir, short.Last, short.Confirmed, ways, h.mark.path)
	}
	if _, ok := errors.AsType[*segment.DamageError](err); ok {
		return fmt.Errorf("the journal of virtual host %q in %s is damaged: %w; %s, or move %[2]s and %[5]s out of the data folder to start this virtual host empty",
			h.name, h.dir, err, ways, h.mark.path)
	}
	return fmt.Errorf("%s the journal of virtual host %q: %w", verb, h.name, err)
}
