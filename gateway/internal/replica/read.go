package replica

import (
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/core/journal"
)

// The server holds appends back while it gathers a batch, and keeps several
// copies of it on the way, so batches are modest. The last record may overshoot.
const (
	batchBytes   = 1 << 20
	batchRecords = 2048
)

// batch holds consecutive records, end to end.
type batch struct {
	data []byte
	ends []int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (r *reader) read(first uint64, each func(seq uint64, record []byte) error) error {
	if first > r.last {
		return nil
	}
	if r.isReplay(first) {
		var err error
		first, err = r.readBlocks(first, each)
		if err != nil {
			return err
		}
	}
	defer r.closeLink()
	b := batches.Get().(*batch)
	defer batches.Put(b)
	for seq := first; seq <= r.last; {
		if err := r.fetch(seq, b); err != nil {
			return err
		}
		start := 0
		for _, end := range b.ends {
			if err := each(seq, b.data[start:end:end]); err != nil {
				return err
			}
			seq, start = seq+1, end
		}
	}
	return nil
}

// reader fetches a range by batched direct gets, on a link of its own.
type reader struct {
	log  *replicaLog
	last uint64
	link *link // when set, the next batch has been asked for
	// single is set once a batch has had a gap, to find the record at fault.
	single bool
}

func (r *reader) closeLink() {
	if r.link != nil {
		r.link.close()
		r.link = nil
	}
}

// fetch fills b with at least one record, starting at from.
func (r *reader) fetch(from uint64, b *batch) error {
	l := r.log
	if err := r.holds(from); err != nil {
		return l.readError(from, err)
	}
	r.log.tail.wake()
	if r.link == nil {
		fetched := r.log.tail.fetch(from, r.last, b)
		if fetched {
			return nil
		}
	}
	whole, err := r.exchange(from, b)
	if err == nil && !whole && !r.single {
		r.closeLink()
		r.single = true
		whole, err = r.exchange(from, b)
	}
	if err == nil && !whole {
		err = r.holds(from)
		if err == nil { // It was not purged meanwhile.
			return l.damaged(fmt.Sprintf("record %d is missing or fails its checksum", from))
		}
	}
	if err != nil {
		return l.readError(from, err)
	}
	return nil
}

func (r *reader) holds(first uint64) error { return r.log.holds(first, r.last) }

// isReplay reports whether a read goes on to the log's end, from a record that is not in memory. All of a follower's count.
func (r *reader) isReplay(first uint64) bool {
	return r.log.following || r.last == r.log.last.Load() && first <= r.log.tail.below(r.last)
}

// exchange receives one batch and says whether it is free of gaps. If so it
// asks for the next, which the server gathers while the caller works on this one.
func (r *reader) exchange(from uint64, b *batch) (whole bool, err error) {
	if r.link == nil {
		e := r.log.member
		r.link, err = e.dial()
		if err != nil {
			return false, err
		}
		e.sweeper.count()
		if err := r.ask(from); err != nil {
			return false, err
		}
	}
	r.link.watchdog.Reset(diskTimeout)
	defer r.link.watchdog.Stop()
	b.data, b.ends = b.data[:0], b.ends[:0]
	var status string
	for {
		b.data, status, err = r.link.receive(b.data)
		if err != nil {
			return false, err
		}
		if status != "" {
			break
		}
		b.ends = append(b.ends, len(b.data))
	}
	if !strings.HasPrefix(status, "NATS/1.0 204") && !strings.HasPrefix(status, "NATS/1.0 404") {
		return false, fmt.Errorf("JetStream answered %q", status)
	}
	// The server steps over what it cannot read. Sequences only rise, so the
	// batch is whole exactly if it ends where the count says it should.
	next := from + uint64(len(b.ends))
	if next == from || !strings.HasSuffix(status, fmt.Sprintf("%s: %d", server.JSLastSequence, next-1)) {
		return false, nil
	}
	if next > r.log.tail.below(r.last) {
		r.closeLink()
		return true, nil
	}
	return true, r.ask(next)
}

func (r *reader) ask(from uint64) error {
	count := min(max(r.log.tail.below(r.last), from)-from, batchRecords-1) + 1
	if r.single {
		count = 1
	}
	// Without headers, which would cost more than a small record does.
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d,"no_hdr":true}`, from, count, batchBytes)
	return r.link.send(fmt.Sprintf(server.JSDirectMsgGetT, r.log.stream), nil, journal.Record{Body: request})
}
