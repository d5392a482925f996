package broker

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
)

// maxIDs is how many messages a Search may name.
const maxIDs = 10_000

// A Search picks messages, whatever their state.
type Search struct {
	// In is a queue or a subscription; a topic, for the subscriptions to that very
	// name; or zero, for all that the user may read.
	In       message.Destination
	Selector *selector.Selector
	// IDs, unless nil, are the only messages to consider.
	IDs []uint64
	// From, unless zero, is a place to go on from, which is itself left out.
	From     Place
	Backward bool
}

// A Place orders the messages of a virtual host: by queue, and there in the order
// of delivery. It stays good when its message has gone.
type Place struct {
	Queue    string
	Priority uint8
	ID       uint64
}

func (p Place) key() journal.Key { return journal.Key{ID: p.ID, Priority: p.Priority} }

// A Found is a message as it was when a scan passed.
type Found struct {
	Place
	// State is visible, delayed, waiting (on its group), unacknowledged,
	// transaction, paused or expired.
	State string
	// Holder is who has an unacknowledged message or one in a transaction.
	Holder Holder
	// Failures counts the deliveries that came back.
	Failures    int
	Redelivered bool
	// Enqueued is when it came to this queue, to the second. The others may be zero.
	Enqueued, Due, Expires time.Time
	// Message is good until the next is yielded, and keeps a page in memory.
	Message message.Message
	// Size is that of the body.
	Size int
	// Encrypted says that the body is stored so. Withheld, if set, is why Message has none.
	Encrypted bool
	Withheld  error

	stored      message.Message // before the user's steps
	inferred    string          // see inferPassed
	queuedUntil int64           // see noteRelease
	entry       queue.Entry
	data        []byte
	label       encryption.Label
	notReader   bool
}

// Subject returns the message as a selector sees it.
func (f *Found) Subject() selector.Subject {
	return selector.Subject{Message: &f.Message, ID: f.ID, Deliveries: f.Failures + 1, Redelivered: f.Redelivered, State: f.State, Due: f.Due}
}

// A Holder is a connection, perhaps with its consumer, or a prepared transaction.
type Holder struct {
	User       string
	Connection uint64
	Remote     string
	Consumer   string
	XID        string

	inTransaction bool
}

// Scan yields the messages that a search picks, as the user's steps leave them, among those that are there when it
// starts. It takes the lock for a slice at a time, selects without it, and keeps a
// few pages in memory however many messages there are. An error is the last thing yielded.
func (s *Session) Scan(ctx context.Context, search Search) iter.Seq2[*Found, error] {
	return func(yield func(*Found, error) bool) {
		sc := &scanner{session: s, search: search, withMessages: true}
		if err := sc.run(ctx, func(f *Found) bool { return yield(f, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

type scanner struct {
	session      *Session
	search       Search
	withMessages bool
	withoutSteps bool

	upTo    uint64
	peek    journal.Peek
	keys    encryption.Keyring
	steps   pipeline.Chain // the user's, on the way out
	batch   []Found
	holders map[uint64]Holder // of the current queue, once needed
}

// A batch is short so that the lock is soon free, and keeps few pages alive.
const (
	batchSize  = 512
	batchPages = 4
)

func (sc *scanner) run(ctx context.Context, yield func(*Found) bool) error {
	queues, err := sc.queues()
	if err != nil {
		return err
	}
	stores := make([]store, len(queues))
	for i, q := range queues {
		stores[i] = q
	}
	return sc.scan(ctx, stores, yield)
}

// scan goes through the entries up to sc.upTo.
func (sc *scanner) scan(ctx context.Context, stores []store, yield func(*Found) bool) (err error) {
	var decoded message.Message
	for _, q := range stores {
		at := queue.Start
		if from := sc.search.From; from.Queue == q.name() {
			at = from.key()
		} else if sc.search.Backward {
			at = queue.End
		}
		sc.holders = nil
		for more := true; more; {
			at, more, err = sc.fill(q, at)
			if cmp.Or(err, ctx.Err()) != nil {
				return cmp.Or(err, ctx.Err())
			}
			for i := range sc.batch {
				f := &sc.batch[i]
				if sc.withMessages {
					if err := decoded.Decode(f.data); err != nil {
						return refusal.New(refusal.Invalid, "message %d of %s cannot be read: %v", f.ID, q.Destination(), err)
					}
					f.Message = decoded
					if shown, err := sc.show(q, f); err != nil {
						return err
					} else if !shown {
						continue
					}
				}
				subject := f.Subject()
				if sc.search.Selector.Matches(&subject) && !yield(f) {
					return nil
				}
			}
		}
	}
	return nil
}

// queues returns those to search, in order.
func (sc *scanner) queues() ([]*Queue, error) {
	s, search := sc.session, sc.search
	h := s.enter()
	defer s.leave()
	h.fireTimers()
	sc.upTo = h.journal.LastID()
	var queues []*Queue
	switch in := search.In; {
	case len(search.IDs) > maxIDs:
		return nil, refusal.New(refusal.TooLarge, "a search may name %d messages; use a selector", maxIDs)
	case in.IsQueue() && in.Key != "":
		q, err := s.managed(in.Key)
		if err != nil {
			return nil, err
		}
		queues = append(queues, q)
	case in.IsQueue() || in.IsTopic():
		for name, q := range h.queues {
			if count, _ := q.Total(); count > 0 && (in.IsQueue() || q.Source == in) {
				if _, err := s.managed(name); err == nil {
					queues = append(queues, q)
				}
			}
		}
	default:
		return nil, refusal.New(refusal.Invalid, "%s holds no messages; only a queue or a subscription does", in)
	}
	direction := 1
	if search.Backward {
		direction = -1
	}
	slices.SortFunc(queues, func(a, b *Queue) int { return direction * strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(queues, func(q *Queue) bool {
		return search.From != Place{} && direction*strings.Compare(q.Name, search.From.Queue) < 0
	}), s.ended()
}

// managed returns a queue that the user may read. For one with every right that
// includes other connections' exclusive ones.
func (s *Session) managed(name string) (*Queue, error) {
	q, err := s.existing(name, access.Read)
	if refusal.CodeOf(err) == refusal.Locked && s.conn.options.User.HasEveryRight() {
		return q, nil
	}
	return q, err
}

// fill makes a batch of the entries beyond at, and says where to go on. It takes the lock, and lets go of it for the disk.
func (sc *scanner) fill(q store, at journal.Key) (next journal.Key, more bool, err error) {
	s := sc.session
	h := s.enter()
	defer s.leave()
	sc.batch, sc.keys, sc.steps = sc.batch[:0], h.keys.Keyring, s.conn.chains.Out
	var missing journal.Ref
	var pages []uint32
	passed := 0
	for e := range sc.entries(q.Entries(), at) {
		passed++
		if len(sc.batch) == batchSize || passed > sliceSize {
			more = true
			break
		}
		if e.ID <= sc.upTo {
			var data []byte
			if sc.withMessages {
				if !slices.Contains(pages, e.Ref.Page) {
					pages = append(pages, e.Ref.Page)
				}
				data = h.journal.Peek(&sc.peek, e.Ref)
				if data == nil || len(pages) > batchPages {
					missing, more = e.Ref, true
					break
				}
			}
			sc.add(q, e, data)
		}
		at = e.Key()
	}
	if len(sc.batch) == 0 && missing.Page != 0 {
		err = h.journal.LoadPeek(&sc.peek, missing)
	}
	err = cmp.Or(err, h.journal.Wait(q.syncPosition()))
	if err != nil {
		return at, false, h.unavailable(err)
	}
	return at, more, s.ended()
}

// entries yields the candidates beyond at, in the direction of the search.
func (sc *scanner) entries(q *queue.Queue, at journal.Key) iter.Seq[*queue.Entry] {
	switch search := sc.search; {
	case search.IDs != nil:
		direction := 1
		if search.Backward {
			direction = -1
		}
		var named []*queue.Entry
		for _, id := range search.IDs {
			if e := q.FindID(id); e != nil && direction*queue.Compare(e.Key(), at) > 0 {
				named = append(named, e)
			}
		}
		slices.SortFunc(named, func(a, b *queue.Entry) int { return direction * queue.Compare(a.Key(), b.Key()) })
		return slices.Values(slices.Compact(named))
	case search.Backward:
		return q.Before(at)
	}
	return q.After(at)
}

func (sc *scanner) add(from store, e *queue.Entry, data []byte) {
	sc.batch = append(sc.batch, Found{
		Place: Place{from.name(), e.Priority, e.ID}, Failures: int(e.Failures), Redelivered: e.Redelivered,
		Enqueued: time.Unix(int64(e.Enqueued), 0), Due: timeOf(e.Due), Expires: timeOf(e.Expires), entry: *e, data: data,
	})
	from.describe(sc, &sc.batch[len(sc.batch)-1])
}

func (q *Queue) describe(sc *scanner, f *Found) {
	h, e := sc.session.conn.host, &f.entry
	f.State, f.queuedUntil = h.stateName(q, e), e.Due
	if e.ID <= h.annotatedAfter && h.decoded.Decode(f.data) == nil {
		h.inferPassed(q.Destination(), &h.decoded)
		f.inferred = h.decoded.Annotations
	}
	if e.State() == queue.Unacked || e.Flags&preparedFlag != 0 {
		if sc.holders == nil {
			sc.holders = h.holdersOf(q)
		}
		f.Holder = sc.holders[e.ID]
		if f.Holder.inTransaction {
			f.State = "transaction"
		}
	}
}

func (h *host) holdersOf(q *Queue) map[uint64]Holder {
	holders := map[uint64]Holder{}
	for _, c := range h.conns {
		for s := range c.sessions {
			for _, d := range s.unacked.open() {
				if d.queue == q && !d.timedOut {
					holder := Holder{User: c.options.User.Name(), Connection: c.id, Remote: c.options.Remote, inTransaction: d.inTransaction}
					if d.consumer != nil {
						holder.Consumer = d.consumer.Label
					}
					holders[d.id] = holder
				}
			}
		}
	}
	for _, p := range h.prepared {
		for _, c := range p.entries {
			if c.queue == q.id {
				holders[c.key.ID] = Holder{User: p.user, XID: p.xid, inTransaction: true}
			}
		}
	}
	return holders
}

// stateName is what a selector and an operator see as a message's state.
func (h *host) stateName(q *Queue, e *queue.Entry) string {
	switch state := e.State(); {
	case e.Flags&preparedFlag != 0:
		return "transaction"
	case state == queue.Unacked:
		return "unacknowledged"
	case deadLetterReason(e) != 0 || h.expired(e):
		return "expired"
	case !h.due(&e.Entry) && state != queue.Ready && state != queue.Waiting:
		return "delayed"
	case state == queue.Waiting:
		return "waiting"
	case q.paused&policy.Consumption != 0 || state == queue.Delayed && q.paused&policy.Insertion != 0:
		return "paused"
	}
	return "visible"
}
