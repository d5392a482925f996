package broker

import (
	"cmp"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/stream"
)

// A streamReader sends a consumer a stream's messages. One that retention overtakes goes on with the oldest, as in RabbitMQ.
type streamReader struct {
	logReader
	queue  *Queue
	offset uint64 // the lowest that it still wants
}

// namesStream reports whether a consumer's options name one queue, which is a stream or would be made as one.
func (h *host) namesStream(options *SubscribeOptions) bool {
	name := options.Queue
	if options.Source.IsQueue() {
		name = options.Source.Key
	}
	switch q := h.queues[name]; {
	case name == "" || len(options.Also) > 0:
		return false
	case q != nil && (q.stream != nil || len(options.Request.Arguments) == 0):
		return q.stream != nil
	}
	return h.config.RulesOf(&policy.Definition{Name: name, Durable: true, Arguments: h.config.WithDefaultType(options.Request.Arguments)}).AsksForStream
}

// offsetSource returns what an AMQP client means by a name with an offset. It can only name queues,
// so the name is a topic's unless it is a stream's, or an ordinary queue's and not that of a topic that retains.
func (h *host) offsetSource(name string) message.Destination {
	topic := message.Topic(strings.TrimPrefix(name, "/topic/"))
	if q := h.queues[h.config.Resolve(message.Queue(name)).Key]; q != nil && (q.stream != nil || !h.history.HasRetained(topic)) {
		return message.Queue(name)
	}
	return topic
}

func errNoStream(d message.Destination, options *SubscribeOptions) error {
	argument := stream.OffsetProperty
	if options.From == nil {
		argument = stream.FilterProperty
	}
	return refusal.New(refusal.Invalid, "invalid arg '%s' for %s, which is not a stream", argument, d)
}

// checkStreamOptions refuses what a stream cannot do for a consumer. An AMQP client is held to RabbitMQ's rules.
func (c *Consumer) checkStreamOptions(q *Queue, options *SubscribeOptions) error {
	amqp := c.session.conn.options.Declares
	switch {
	case options.From == nil && !options.FollowsStream:
		return refusal.New(refusal.Invalid, "%s is a stream, from which nothing is taken; read it from an offset, or bind a queue beside it", q.Destination())
	case options.Priority != 0 || options.Standby || options.Pull != 0:
		return refusal.New(refusal.Invalid, "%s is a stream, which gives each reader every message, so none has a priority, stands by or pulls", q.Destination())
	case amqp && options.Prefetch == 0:
		return refusal.New(refusal.Invalid, "consumer prefetch count is not set for stream queue '%s'", q.Name)
	case amqp && options.AutoAck:
		return refusal.NotForStream("automatic acknowledgement", q.Destination().String())
	}
	return nil
}

// readStream makes c a reader of a stream.
func (c *Consumer) readStream(from declare.Source, options SubscribeOptions) (err error) {
	h, q := c.session.conn.host, from.Queue.(*Queue)
	if err := c.checkStreamOptions(q, &options); err != nil {
		return err
	}
	c.selector, err = options.Filter.And(from.Selector)
	if err != nil {
		return err
	}
	r := &streamReader{logReader: logReader{consumer: c, log: q.stream.Log, store: q}, queue: q}
	r.offset, r.position = q.stream.Seek(cmp.Or(options.From, stream.NextOffset), h.now)
	c.browsing, c.exclusive, c.stream = true, from.Exclusive, q
	c.attachReader(r)
	q.readers = append(q.readers, c)
	q.stream.Attach(r)
	return nil
}

func (r *streamReader) close() {
	r.log.Detach(r)
	r.queue.readers = without(r.queue.readers, r.consumer)
}

func (r *streamReader) recheck() {
	if err := r.consumer.session.conn.rights.NeedOn(access.Read, &r.queue.Node); err != nil {
		r.consumer.revoke(err)
	}
}

// Review has the reader look again, since a pause may have ended.
func (r *streamReader) Review() { r.Wake() }

func (r *streamReader) isPaused() bool { return r.queue.paused&policy.Consumption != 0 }
func (r *streamReader) hasMore() bool  { return !r.isPaused() && r.logReader.hasMore() }

func (r *streamReader) serve(search *messageSearch) {
	if r.isPaused() {
		return
	}
	atEnd := r.advance(search, r.offer)
	if atEnd {
		r.log.Await(r)
	}
}

// offer sends an entry if the consumer may have it and wants it. It returns false if that cannot be decided yet.
func (r *streamReader) offer(e *queue.Entry, search *messageSearch) bool {
	offset := stream.OffsetOf(&e.Entry)
	if offset < r.offset {
		return true
	}
	data, decided := r.open(e, offset, search)
	matches := data != nil
	if matches {
		matches, decided = r.wants(e, data, search)
	}
	if matches {
		r.queue.totals.Delivered++
		r.queue.deliveries.Count(false, r.consumer.autoAck, false)
		r.deliver(e, offset, data, search)
	}
	if decided {
		r.offset = offset + 1
	}
	return decided
}

// readerStatus returns nil for a consumer that reads no stream.
func (c *Consumer) readerStatus() *inspect.ReaderStatus {
	r, _ := c.reader.(*streamReader)
	if r == nil {
		return nil
	}
	first, next := r.queue.stream.Offsets()
	return &inspect.ReaderStatus{Offset: r.offset, Lag: next - min(max(r.offset, first), next)}
}
