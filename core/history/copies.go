package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
)

// A Put is one message on its way into queues, as the broker is about to journal it.
type Put struct {
	Message *message.Message
	Content *journal.Content
	// Topics are those that it has come through. Earlier puts have had the copies of the first Copied.
	Topics []string
	Copied int
	// Places has one for each of Queues, in their order. AddCopies appends those of logs.
	Queues []Queue
	Places []journal.Place
	// Hidden is set for a put of a transaction that is not committed yet.
	Hidden bool
	From   Origin

	copies []*Log // one for each further place
}

// AddCopies adds a place for each audit trail and retained log that keeps the message. They are places
// of the same put, so the body is written once, and no crash can separate a message from its record.
func (r *Recorder) AddCopies(p *Put) {
	add := func(logs []*Log) {
		for _, l := range logs {
			p.copies, p.Places = append(p.copies, l), append(p.Places, l.NewPlace(p.Content.Size(), p.Hidden, r.host.Now()))
		}
	}
	for _, topic := range p.Topics[p.Copied:] {
		add(r.topicWatch(topic).copies)
	}
	hold := r.holdAmong(p.Topics)
	for i, q := range p.Queues {
		add(r.queueWatch(q).copies)
		if hold != 0 {
			r.withhold(q, &p.Places[i].Entry, hold)
		}
	}
}

// Placed follows the journal's put of the places, which may be none.
func (r *Recorder) Placed(p *Put) {
	if r.Tracking() {
		r.trackPut(p)
	}
	for i, l := range p.copies {
		l.Add(&p.Places[len(p.Queues)+i].Entry, r.host.Now())
	}
}

// Reset empties a put for its next use, and keeps its memory.
func (p *Put) Reset() { *p = Put{Queues: p.Queues[:0], copies: p.copies[:0]} }

// Resolve commits or rolls back a hidden entry of a log.
func (r *Recorder) Resolve(l *Log, key journal.Key, commit bool) {
	switch e := l.Entries().Find(key); {
	case e == nil:
	case commit && !l.Deleted:
		// A new position puts the message behind those that were sent while it waited.
		visible := l.Relink(e, r.host.Now())
		r.keys.Carried++
		r.carryOver(l.ID(), e.ID, visible)
		l.Remove(e)
		l.Add(visible, r.host.Now())
	default:
		l.Remove(e)
		r.finishDelete(l)
	}
}

// Retains reports whether a message through the topics reaches someone even with no queue to go to.
func (r *Recorder) Retains(topics []string) bool {
	return slices.ContainsFunc(topics, func(topic string) bool { return r.topicWatch(topic).retains })
}

// Records reports whether such a message leaves a trace.
func (r *Recorder) Records(topics []string) bool {
	return slices.ContainsFunc(topics, func(topic string) bool { return r.topicWatch(topic) != unwatched })
}

// A watch is the running logs of one queue or topic. Watches are a cache.
type watch struct {
	copies  []*Log // audit trails and retained logs
	track   *Log
	retains bool
	hold    uint16
}

var unwatched = &watch{}

// maxTopicWatches bounds the cache, since a topic comes into being by being named.
const maxTopicWatches = 10_000

// resetWatches follows any change of the logs.
func (r *Recorder) resetWatches() {
	r.topicWatches, r.queueWatches = map[string]*watch{}, map[uint64]*watch{}
}

// QueueGone is for a queue that has been deleted and is empty.
func (r *Recorder) QueueGone(q Queue) {
	delete(r.queueWatches, q.ID())
	delete(r.pulls.withholding, q)
}

func (r *Recorder) queueWatch(q Queue) *watch {
	w := r.queueWatches[q.ID()]
	if w == nil {
		w = r.watchFor(q.Destination())
		r.queueWatches[q.ID()] = w
	}
	return w
}

func (r *Recorder) topicWatch(topic string) *watch {
	if r.config.Uses.TopicRecords+r.started.TopicRecords == 0 {
		return unwatched
	}
	w := r.topicWatches[topic]
	if w == nil {
		if len(r.topicWatches) >= maxTopicWatches {
			clear(r.topicWatches)
		}
		w = r.watchFor(message.Topic(topic))
		r.topicWatches[strings.Clone(topic)] = w
	}
	return w
}

func (r *Recorder) watchFor(d message.Destination) *watch {
	var w watch
	for _, record := range records {
		switch l := r.Open(Key{record, d}); {
		case l == nil || !l.running():
		case record == Track:
			w.track = l
		default:
			w.copies, w.retains, w.hold = append(w.copies, l), w.retains || record == Retain, cmp.Or(w.hold, l.hold)
		}
	}
	if w.copies == nil && w.track == nil {
		return unwatched
	}
	return &w
}
