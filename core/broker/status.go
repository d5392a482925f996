package broker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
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

func (t *Totals) count(reason Reason) {
	if reason != 0 {
		t.Died++
	}
	if reason == Expired {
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
	Paused Activities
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
	Paused Activities
	// MissingKeys says which encryption keys its messages need and the configuration lacks.
	MissingKeys []string
	// OwnersSteps are those that requests have given to channels, by topic.
	OwnersSteps map[message.Destination]Chain
	// Dropped counts the messages that have left unread and with no dead letter, since it began to serve.
	// One that was for several queues counts once for each.
	Dropped map[Reason]uint64
	// Connections are counted by ConnOptions.Protocol.
	Connections  map[string]int
	Destinations []DestinationStatus // by name
	Records      []HistoryStatus     // in no order
}

// Status is the state of the hub.
type Status struct {
	Hosts []HostStatus // by name
	// MemoryBytes and JournalBytes are what limits.memory and limits.disk bound.
	MemoryBytes, JournalBytes int64
	// Full is set while senders are refused for lack of space.
	Full bool
}

// Status returns the state of the whole hub. The caller decides who may see what.
func (b *Broker) Status() Status {
	status := Status{MemoryBytes: b.budget.Memory(), JournalBytes: b.budget.Disk(), Full: !b.fits(0)}
	for _, h := range b.allHosts() {
		host := h.status()
		slices.SortFunc(host.Destinations, func(a, b DestinationStatus) int {
			return compareDestinations(a.Destination, b.Destination)
		})
		status.Hosts = append(status.Hosts, host)
	}
	return status
}

func (h *host) status() HostStatus {
	status := HostStatus{Name: h.name, Connections: map[string]int{}}
	if err := h.ended.Load(); err != nil {
		status.Err = err
		return status
	}
	h.lock()
	defer h.mu.Unlock()
	for c := range h.conns {
		status.Connections[c.options.Protocol]++
	}
	for _, q := range h.history.lines {
		status.Records = append(status.Records, q.historyStatus())
	}
	status.Dropped = map[Reason]uint64{}
	for reason := Expired; int(reason) < len(reasons); reason++ {
		if reason != NotWritable { // its sender is refused
			status.Dropped[reason] = h.dropped[reason]
		}
	}
	status.MissingKeys = h.missingKeys()
	status.Paused = h.pausedOf(h.config.Defaults.Paused)
	status.OwnersSteps = h.ownersSteps()
	topics := map[string]DestinationStatus{}
	for d, p := range h.pauses {
		if d.IsTopic() && p.paused != 0 {
			topics[d.Key] = DestinationStatus{}
		}
	}
	for name := range h.own.Topics {
		if !strings.Contains(name, "*") {
			topics[name] = DestinationStatus{}
		}
	}
	for _, q := range h.queues {
		own := q.status()
		if status.Destinations = append(status.Destinations, own); q.source.IsTopic() {
			topics[q.source.Key] = topics[q.source.Key].plus(own)
		}
	}
	for name, topic := range topics {
		topic.Destination, topic.Temporary = message.Topic(name), reserved(name)
		topic.Paused, topic.Encrypt = h.pausedOfTopic(topic.Destination), h.guardAt(topic.Destination).name
		status.Destinations = append(status.Destinations, topic)
	}
	return status
}

func (q *line) status() DestinationStatus {
	status := DestinationStatus{
		Destination: q.destination(), Ready: q.Count(queue.Ready) + q.Count(queue.Waiting), Delayed: q.Count(queue.Delayed),
		Pending: q.Count(queue.Unacked), Consumers: len(q.consumers), Durable: q.durable, Temporary: q.generated || q.owner != nil, Totals: q.totals,
		InTransaction: q.promised, PeakMessages: q.peak.messages, PeakBytes: q.peak.bytes, High: q.aboveThreshold(), Paused: q.rules.paused,
		Source: q.source, User: q.user, Arguments: q.arguments, AutoDelete: q.autoDelete, Exclusive: q.owner != nil, Encrypt: q.rules.guard.name,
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
	if err := s.conn.maySend(d); err != nil {
		return 0, err
	}
	most := 0
	for _, q := range h.reachOfAny(d).queues {
		count, _ := q.Total()
		most = max(most, count)
	}
	return most, nil
}

func (q *line) notePeak() {
	count, bytes := q.Total()
	q.peak = load{max(q.peak.messages, int64(count)), max(q.peak.bytes, bytes)}
}

func (q *line) aboveThreshold() bool {
	count, bytes := q.Total()
	limit := q.rules.threshold
	return limit.messages > 0 && int64(count) > limit.messages || limit.bytes > 0 && bytes > limit.bytes
}

func compareDestinations(a, b message.Destination) int {
	return cmp.Or(strings.Compare(a.Exchange, b.Exchange), strings.Compare(a.Key, b.Key))
}
