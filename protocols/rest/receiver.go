package rest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/archive"
)

// A receiver is a consumer that lives between requests. It has a lease, and so has each
// message that it gives out. A message whose answer was lost therefore goes back to its
// queue even though the client goes on fetching.
type receiver struct {
	id, name, vhost, subscription string
	user                          *access.User
	lease                         time.Duration
	exact                         bool

	conn     *broker.Conn
	session  *broker.Session
	consumer *broker.Consumer

	fetching sync.Mutex
	// surplus has messages that the broker has delivered and no fetch has returned yet. It is guarded by fetching.
	surplus []api.Message

	mu sync.Mutex
	// leased says, by tag, when each message that the client has goes back.
	leased map[uint64]time.Time
	// taken counts the leased and the surplus messages. wanted is how many a fetch is waiting for.
	taken, wanted int
	// streamPrefetch is 0 unless the receiver serves server-sent events.
	streamPrefetch int
	requests       int
	idleSince      time.Time
	ended          bool
	timer          *time.Timer
}

func (r *receiver) startLease(onExpiry func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leased, r.idleSince = map[uint64]time.Time{}, time.Now()
	r.timer = time.AfterFunc(r.lease, func() {
		expired := r.expire()
		if expired {
			onExpiry()
		}
	})
}

// expire gives back the messages that are overdue, and reports whether the receiver's own lease has run out.
func (r *receiver) expire() (expired bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	next := now.Add(r.lease)
	if r.requests == 0 {
		next = r.idleSince.Add(r.lease)
	}
	r.ended = r.ended || !next.After(now)
	if r.ended {
		return true
	}
	var overdue []uint64
	for _, tag := range slices.Sorted(maps.Keys(r.leased)) {
		if due := r.leased[tag]; !due.After(now) {
			overdue = append(overdue, tag)
			delete(r.leased, tag)
		} else if due.Before(next) {
			next = due
		}
	}
	r.updatePrefetch(-len(overdue), r.wanted)
	r.session.TimeOut(overdue)
	r.conn.Flush()
	r.timer.Reset(next.Sub(now))
	return false
}

func (r *receiver) end() {
	r.mu.Lock()
	r.ended = true
	r.timer.Stop()
	r.mu.Unlock()
	r.conn.Close()
}

func (r *receiver) beginRequest() (alive bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	return !r.ended
}

func (r *receiver) endRequest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests, r.idleSince = r.requests-1, time.Now()
}

func (r *receiver) renew() {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := time.Now().Add(r.lease)
	for tag := range r.leased {
		r.leased[tag] = due
	}
}

// updatePrefetch adds to taken and sets wanted. It raises the prefetch only while a fetch waits, so that an idle receiver
// keeps at most one message from other consumers. It needs mu.
func (r *receiver) updatePrefetch(taken, wanted int) {
	r.taken, r.wanted = r.taken+taken, wanted
	if r.streamPrefetch == 0 {
		r.consumer.SetPrefetch(max(r.taken+r.wanted, 1))
	}
}

var errFetching = huma.Error409Conflict("another request is fetching from this receiver")

// fetch returns nothing if the wait runs out.
func (r *receiver) fetch(ctx context.Context, count int, wait time.Duration) ([]api.Message, error) {
	if locked := r.fetching.TryLock(); !locked {
		return nil, errFetching
	}
	defer r.fetching.Unlock()
	if len(r.surplus) == 0 {
		if err := r.await(ctx, count, wait); err != nil {
			return nil, err
		}
	}
	count = min(count, len(r.surplus))
	batch := append([]api.Message{}, r.surplus[:count]...)
	r.surplus = slices.Delete(r.surplus, 0, count)
	r.mu.Lock()
	defer r.mu.Unlock()
	due := time.Now().Add(r.lease)
	for _, m := range batch {
		r.leased[m.Tag] = due
	}
	return batch, nil
}

// dropFetched gives back the memory of the last fetch, unless another is under way and has done so.
func (r *receiver) dropFetched() {
	idle := r.fetching.TryLock()
	if idle {
		defer r.fetching.Unlock()
		r.conn.DropTaken()
	}
}

func (r *receiver) await(ctx context.Context, count int, wait time.Duration) error {
	r.mu.Lock()
	r.updatePrefetch(0, count)
	r.mu.Unlock()
	r.consumer.Start()
	events, err := r.consumer.Await(ctx, wait)
	for i := 0; i < len(events) && err == nil; i++ {
		err = r.take(&events[i])
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.updatePrefetch(len(r.surplus), 0)
	return err
}

func (r *receiver) take(e *broker.Event) error {
	if e.Kind == broker.Cancelled {
		return huma.Error410Gone(string(e.Data))
	}
	if e.Kind != broker.Delivery {
		return nil
	}
	var m message.Message
	err := e.Decode(&m)
	if err != nil {
		return err
	}
	described := api.Message{ID: strconv.FormatUint(e.ID, 10), Destination: m.Destination.String(), Persistent: m.Persistence != message.Transient}
	if r.exact {
		described.Record = archive.AppendJSON(nil, archive.Entry{Message: &m, ID: described.ID})
	} else {
		described, err = api.MessageOf(&m, e.ID)
	}
	described.Tag, described.Redelivered = e.Tag, e.Redelivered
	if e.Positioned {
		described.Offset = new(e.Position)
	}
	r.surplus = append(r.surplus, described)
	return err
}

// settle settles every tag that the client still holds, and returns once that is on disk.
func (r *receiver) settle(tags []uint64, how broker.Settlement) error {
	r.mu.Lock()
	err := r.settleLocked(tags, how)
	r.mu.Unlock()
	if unknown := r.conn.Sync(); unknown != nil {
		return unknown
	}
	return err
}

func (r *receiver) settleLocked(tags []uint64, how broker.Settlement) error {
	var held, gone []uint64
	for _, tag := range tags {
		if _, leased := r.leased[tag]; leased {
			held = append(held, tag)
		} else {
			gone = append(gone, tag)
		}
		delete(r.leased, tag)
	}
	r.updatePrefetch(-len(held), r.wanted)
	defer r.conn.Flush()
	for _, how.Tag = range held {
		if err := r.session.Settle(how); err != nil {
			return err
		}
	}
	if len(gone) > 0 {
		return huma.Error409Conflict(fmt.Sprintf("the receiver does not hold the tags %d: they are settled already, or their lease ran out; any others are settled", gone))
	}
	return nil
}

func tagsOf(messages []api.Message) []uint64 {
	tags := make([]uint64, len(messages))
	for i := range messages {
		tags[i] = messages[i].Tag
	}
	return tags
}
