package store

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// purgeStep is how many blocks are deleted before appends get a turn.
const purgeStep = 16

// hostLog is a journal.Log on one stream. It outlives a restart of the engine
// unless one of its own appends was caught in it.
type hostLog struct {
	store   *Store
	host    *host
	closed  atomic.Bool
	writer  atomic.Pointer[link]
	tail    tail
	purging sync.Mutex

	mu     sync.Mutex // held while an append is in flight; never take Store.mu under it
	broken error
}

func (l *hostLog) engine() (*engine, error) {
	if l.closed.Load() {
		return nil, errClosed
	}
	return l.store.running()
}

// Bounds answers from the mark, which every start holds against the stream.
func (l *hostLog) Bounds() (first, last uint64, err error) {
	if l.closed.Load() {
		return 0, 0, errClosed
	}
	return l.host.mark.floor.Load(), l.host.mark.confirmed.Load(), nil
}

func (l *hostLog) Append(seq uint64, record []byte) error {
	if err := l.append(seq, record); err != nil {
		return fmt.Errorf("write record %d of virtual host %q in %s: %w", seq, l.host.name, l.store.folder, err)
	}
	return nil
}

func (l *hostLog) append(seq uint64, record []byte) error {
	if len(record) > maxRecord {
		return fmt.Errorf("it has %d bytes and the limit is %d", len(record), maxRecord)
	}
	w, err := l.connect()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch last := l.host.mark.confirmed.Load(); {
	case l.closed.Load():
		w.close()
		return errClosed
	case l.broken != nil:
		return l.broken
	case seq != last+1:
		return fmt.Errorf("the last record is %d", last)
	}
	if l.broken = w.publish(l.host.stream, seq, record); l.broken != nil {
		w.engine.fail(l.broken)
		return l.broken
	}
	l.tail.add(seq, record)
	l.host.mark.confirm(seq)
	return nil
}

// connect returns the link for appends, making one if the engine is new to this log.
func (l *hostLog) connect() (*link, error) {
	if w := l.writer.Load(); w != nil && w.engine.alive.Err() == nil {
		return w, nil
	}
	e, err := l.engine()
	if err != nil {
		return nil, err
	}
	w, err := e.dial()
	if err == nil {
		l.writer.Store(w)
	}
	return w, err
}

func (l *hostLog) Purge(before uint64) error {
	if err := l.purge(before); err != nil {
		return fmt.Errorf("drop the records below %d of virtual host %q in %s: %w", before, l.host.name, l.store.folder, err)
	}
	return nil
}

// purge raises the floor, below which nothing is served, and deletes the whole
// blocks under it. To cut inside a block JetStream would load it, pin it, and
// rewrite it or write a tombstone for each record, all with appends held back.
func (l *hostLog) purge(before uint64) error {
	l.purging.Lock()
	defer l.purging.Unlock()
	e, err := l.engine()
	if err != nil {
		return err
	}
	at := l.host.mark.position()
	if before <= at.floor {
		return nil
	}
	if before > at.confirmed+1 {
		return fmt.Errorf("the last record is %d", at.confirmed)
	}
	// The mark goes first, or the next start could take the purge for damage.
	if err := l.host.mark.save(func(at *position) { at.floor = max(at.floor, before) }); err != nil {
		return err
	}
	dead, err := blocksBelow(l.store.folder.blocks(l.host.stream), before)
	if err != nil {
		return err
	}
	for step := range slices.Chunk(dead, purgeStep) {
		release := holdOpen(step)
		err := e.purge(l.host.stream, step[len(step)-1].next)
		release()
		if err != nil {
			e.fail(err) // It sticks like a write error.
			return err
		}
	}
	return nil
}

func (l *hostLog) Close() error {
	l.shut()
	return nil
}

// shut interrupts an append in flight and waits for it, so that the engine is
// known to have failed before anyone opens the log again.
func (l *hostLog) shut() {
	l.closed.Store(true)
	if w := l.writer.Load(); w != nil {
		w.close()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.broken = errClosed
	l.tail.drop()
}
