package broker

import (
	"iter"
	"time"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// Totals count what has happened in a queue since the hub started.
type Totals struct {
	Enqueued, Delivered, Acknowledged, Requeued uint64
	// Died counts the messages that were dead-lettered, or discarded in place of
	// that. Expired ones are among them.
	Died, Expired           uint64
	Refused, Deleted, Moved uint64
	EnqueuedBytes           uint64
	// AboveThreshold is the time spent over a high-water threshold, to the second.
	AboveThreshold time.Duration
}

func (t *Totals) count(reason policy.Reason) {
	if reason != 0 {
		t.Died++
	}
	if reason == policy.Expired {
		t.Expired++
	}
}

// DestinationStatus is the state of a queue or a subscription. For a topic it is
// the sum over the subscriptions to that very name.
type DestinationStatus struct {
	Destination message.Destination
	// Ready messages wait for a consumer, Delayed ones for their time, and Pending
	// ones for an acknowledgement.
	Ready, Delayed, Pending int
	Bytes                   int64
	Consumers               int
	// InTransaction messages are sent or settled by a prepared transaction.
	InTransaction int
	// PeakMessages and PeakBytes are the most that it has held since the hub started.
	PeakMessages, PeakBytes int64
	// High is set while it holds more than a high-water threshold.
	High   bool
	Paused policy.Activities
	// Encrypt names the key that its new messages take, if any.
	Encrypt string
	// Source is what a subscription is to.
	Source message.Destination
	// User made it. Arguments are those of its AMQP declare, and must not be changed.
	User                  string
	Arguments             message.Properties
	AutoDelete, Exclusive bool
	// Oldest is when the oldest message arrived, to the second; zero if there is none.
	Oldest time.Time
	// Temporary destinations have made-up names, and are no use as metric labels.
	Durable, Temporary bool
	Totals
}

// HostStatus is the state of a virtual host.
type HostStatus struct {
	Name string
	// Err is why it is not serving, or nil.
	Err error
	// Paused is what has been paused for all of it.
	Paused policy.Activities
	// MissingKeys says which encryption keys its messages need and the configuration lacks.
	MissingKeys []string
	// OwnersSteps are those that requests have given to channels, by topic.
	OwnersSteps map[message.Destination]pipeline.Chain
	// Dropped counts the messages that have left unread and with no dead letter, since it began to serve.
	// One that was for several queues counts once for each.
	Dropped map[policy.Reason]uint64
	// Connections are counted by ConnOptions.Protocol.
	Connections map[string]int
	Records     []history.Status
}

// Status is the state of the hub.
type Status struct {
	Hosts []HostStatus // by name
	// MemoryBytes and JournalBytes are what limits.memory and limits.disk bound.
	MemoryBytes, JournalBytes int64
	// Full is set while senders are refused for lack of space.
	Full bool
}

// Summary returns the state of the hub without that of each destination. The caller decides who may see what.
func (b *Broker) Summary() Status {
	status := Status{MemoryBytes: b.budget.Memory(), JournalBytes: b.budget.Disk(), Full: !b.fits(0)}
	for _, h := range b.allHosts() {
		status.Hosts = append(status.Hosts, h.status())
	}
	return status
}

// Destination returns the state of one queue, subscription or topic, and whether it is there and served.
func (b *Broker) Destination(vhost string, d message.Destination) (DestinationStatus, bool) {
	h := b.host(vhost)
	if h == nil || h.ended.Load() != nil {
		return DestinationStatus{}, false
	}
	h.lock()
	defer h.mu.Unlock()
	switch q := h.queues[d.Key]; {
	case d.IsQueue() && q != nil:
		return q.status(), true
	case d.IsTopic() && h.hasTopic(d.Key):
		return h.topicStatus(d), true
	}
	return DestinationStatus{}, false
}

// statusSlice is how many destinations are described in one turn with the lock.
const statusSlice = 256

// Destinations yields the state of those that come after the given one, which may be zero: the queues
// and subscriptions by name, and then the topics. It holds no lock while it yields.
func (b *Broker) Destinations(vhost string, after message.Destination) iter.Seq[DestinationStatus] {
	return func(yield func(DestinationStatus) bool) {
		var page []DestinationStatus
		for h, at := b.host(vhost), after; h != nil && h.ended.Load() == nil; at = page[len(page)-1].Destination {
			page = h.appendStatuses(page[:0], at)
			for _, each := range page {
				if !yield(each) {
					return
				}
			}
			if len(page) < statusSlice {
				return
			}
		}
	}
}

func (h *host) appendStatuses(page []DestinationStatus, after message.Destination) []DestinationStatus {
	h.lock()
	defer h.mu.Unlock()
	if after.IsQueue() {
		for _, name := range h.queueNames.After(after.Key, statusSlice) {
			page = append(page, h.queues[name].status())
		}
		after.Key = ""
	}
	for _, name := range h.topicNames.After(after.Key, statusSlice-len(page)) {
		page = append(page, h.topicStatus(message.Topic(name)))
	}
	return page
}

// hasTopic reports whether operators see a topic: it has settings, a pause or a subscription.
func (h *host) hasTopic(name string) bool {
	d := message.Topic(name)
	return len(h.subscriptions[d]) > 0 || h.pauses.Has(d) || h.config.Names(d) && !naming.IsPattern(name)
}

func (h *host) topicStatus(d message.Destination) (sum DestinationStatus) {
	for q := range h.subscriptions[d] {
		sum = sum.plus(q.status())
	}
	sum.Destination, sum.Temporary, sum.Paused, sum.Encrypt = d, naming.IsReserved(d.Key), h.pausedOfTopic(d), h.sealerAt(d).Name
	return sum
}

func (h *host) status() HostStatus {
	status := HostStatus{Name: h.name, Connections: map[string]int{}}
	if err := h.ended.Load(); err != nil {
		status.Err = err
		return status
	}
	h.lock()
	defer h.mu.Unlock()
	for _, c := range h.conns {
		status.Connections[c.options.Protocol]++
	}
	status.Records = h.history.Statuses(func(history.Key) bool { return true })
	status.Dropped = map[policy.Reason]uint64{}
	for reason := policy.Expired; reason < policy.Reasons; reason++ {
		if reason != policy.NotWritable { // its sender is refused
			status.Dropped[reason] = h.dropped[reason]
		}
	}
	status.MissingKeys = h.rekey.Problems()
	status.Paused = h.pauses.Of(h.config.Defaults.PausedActivities())
	status.OwnersSteps = map[message.Destination]pipeline.Chain{}
	for own := range h.namespace.OwnersSettings() {
		status.OwnersSteps[own.Of] = own.Steps
	}
	return status
}

func (q *Queue) status() DestinationStatus {
	status := DestinationStatus{
		Destination: q.Destination(), Ready: q.Count(queue.Ready) + q.Count(queue.Waiting), Delayed: q.Count(queue.Delayed),
		Pending: q.Count(queue.Unacked), Consumers: len(q.consumers), Durable: q.Durable, Temporary: q.Generated || q.ExclusiveTo != 0, Totals: q.totals,
		InTransaction: q.prepared, PeakMessages: q.peak.messages, PeakBytes: q.peak.bytes, High: q.aboveThreshold(), Paused: q.paused,
		Source: q.Source, User: q.User, Arguments: q.Arguments, AutoDelete: q.AutoDelete, Exclusive: q.ExclusiveTo != 0, Encrypt: q.sealer.Name,
	}
	_, status.Bytes = q.Total()
	if e := q.Oldest(); e != nil {
		status.Oldest = time.Unix(int64(e.Enqueued), 0)
	}
	return status
}

// plus leaves out the totals, which would fall whenever a subscription ended.
func (s DestinationStatus) plus(other DestinationStatus) DestinationStatus {
	s.Ready, s.Delayed, s.Pending = s.Ready+other.Ready, s.Delayed+other.Delayed, s.Pending+other.Pending
	s.Bytes, s.Consumers, s.Durable = s.Bytes+other.Bytes, s.Consumers+other.Consumers, s.Durable || other.Durable
	s.InTransaction, s.High = s.InTransaction+other.InTransaction, s.High || other.High
	if s.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(s.Oldest) {
		s.Oldest = other.Oldest
	}
	return s
}

// Backlog returns how many messages a queue holds, acknowledged ones aside. For a
// topic or an exchange it is the most that any queue behind it holds.
func (s *Session) Backlog(d message.Destination) (int, error) {
	h := s.enter()
	defer s.leave()
	if err := s.ended(); err != nil {
		return 0, err
	}
	if err := s.conn.rights.NeedToSend(d); err != nil {
		return 0, err
	}
	most := 0
	for _, q := range h.reachableByAny(d).queues {
		count, _ := q.Total()
		most = max(most, count)
	}
	return most, nil
}

func (q *Queue) notePeak() {
	count, bytes := q.Total()
	q.peak = load{max(q.peak.messages, int64(count)), max(q.peak.bytes, bytes)}
}

func (q *Queue) aboveThreshold() bool {
	count, bytes := q.Total()
	r := &q.rules
	return r.HighWaterMessages > 0 && int64(count) > r.HighWaterMessages || r.HighWaterBytes > 0 && bytes > r.HighWaterBytes
}
