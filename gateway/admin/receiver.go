package admin

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/admin/api"
)

const receiversPerUser = 1000

// A receiver is a consumer that lives between requests, for as long as its lease.
type receiver struct {
	id, vhost string
	user      *access.User
	lease     time.Duration
	lapse     *time.Timer

	conn     *broker.Conn
	session  *broker.Session
	consumer *broker.Consumer

	busy sync.Mutex
	// held counts the deliveries taken from the broker and not acknowledged.
	held int
	// early holds those of them that a smaller fetch had no room for.
	early []api.Message
}

// fetch opens the prefetch window only while it waits, so that an idle receiver
// keeps at most one message from other consumers.
func (r *receiver) fetch(ctx context.Context, count int, wait time.Duration) ([]api.Message, error) {
	if len(r.early) == 0 {
		r.consumer.SetPrefetch(r.held + count)
		r.consumer.Start()
		events, err := r.consumer.Await(ctx, wait)
		if err != nil {
			return nil, err
		}
		if err := r.take(events); err != nil {
			return nil, err
		}
		r.consumer.SetPrefetch(max(r.held, 1))
	}
	count = min(count, len(r.early))
	batch := append([]api.Message{}, r.early[:count]...)
	r.early = slices.Delete(r.early, 0, count)
	return batch, nil
}

func (r *receiver) take(events []broker.Event) error {
	for i := range events {
		switch e := &events[i]; e.Kind {
		case broker.Cancelled:
			return huma.Error410Gone(string(e.Data))
		case broker.Delivery:
			m, err := shownDelivery(e)
			if err != nil {
				return err
			}
			r.early = append(r.early, m)
			r.held++
		}
	}
	return nil
}

func shownDelivery(e *broker.Event) (api.Message, error) {
	var m message.Message
	if err := e.Decode(&m); err != nil {
		return api.Message{}, err
	}
	shown, err := shownMessage(&m, e.ID)
	shown.Tag, shown.Redelivered = e.Tag, e.Redelivered
	return shown, err
}

// acknowledge stops at the first unknown tag; those before it stand.
func (r *receiver) acknowledge(tags []uint64) (err error) {
	r.consumer.SetPrefetch(max(r.held-len(tags), 1))
	for _, tag := range tags {
		if err = r.session.Settle(broker.Settlement{Tag: tag}); err != nil {
			break
		}
		r.held--
	}
	if unknown := r.conn.Sync(); unknown != nil {
		return unknown
	}
	return err
}

type receivers struct {
	mu     sync.Mutex
	byID   map[string]*receiver
	counts map[*access.User]int
}

func (all *receivers) add(r *receiver) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.counts[r.user] >= receiversPerUser {
		return huma.Error429TooManyRequests(fmt.Sprintf("this user has %d receivers; delete those that are done", receiversPerUser))
	}
	if all.byID == nil {
		all.byID, all.counts = map[string]*receiver{}, map[*access.User]int{}
	}
	r.id = rand.Text()
	r.lapse = time.AfterFunc(r.lease, func() { all.close(r) })
	all.byID[r.id] = r
	all.counts[r.user]++
	return nil
}

var errNoReceiver = huma.Error404NotFound("there is no such receiver; if its lease ran out, its messages went back to their queue")

func (all *receivers) find(user *access.User, name OfReceiver) (*receiver, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if r := all.byID[name.ID]; r != nil && r.user == user && r.vhost == name.VHost {
		return r, nil
	}
	return nil, errNoReceiver
}

// use runs one request on a receiver. The lease starts again when it ends.
func (all *receivers) use(user *access.User, name OfReceiver, do func(*receiver) error) error {
	r, err := all.find(user, name)
	if err != nil {
		return err
	}
	if !r.busy.TryLock() {
		return huma.Error409Conflict("the receiver is busy with another request")
	}
	defer r.busy.Unlock()
	if !r.lapse.Stop() {
		return errNoReceiver
	}
	err = do(r)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID[r.id] == r {
		r.lapse.Reset(r.lease)
	}
	return problemOf(err)
}

func (all *receivers) close(r *receiver) {
	all.mu.Lock()
	if all.byID[r.id] == r {
		r.lapse.Stop()
		delete(all.byID, r.id)
		if all.counts[r.user]--; all.counts[r.user] == 0 {
			delete(all.counts, r.user)
		}
	}
	all.mu.Unlock()
	r.conn.Close()
}

func (all *receivers) closeAll() {
	all.mu.Lock()
	open := slices.Collect(maps.Values(all.byID))
	all.mu.Unlock()
	for _, r := range open {
		all.close(r)
	}
}
