package broker

import (
	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/community"
)

type load struct{ messages, bytes int64 }

// over reports whether a queue would pass a limit with that much more.
func (q *line) over(more load) bool {
	if q.rules.maxMessages < 0 && q.rules.maxBytes < 0 {
		return false
	}
	count, bytes := q.Queued()
	return q.rules.maxMessages >= 0 && int64(count)+more.messages > q.rules.maxMessages ||
		q.rules.maxBytes >= 0 && bytes+more.bytes > q.rules.maxBytes
}

// isFull delivers what it can, then reports whether the queue would still pass a limit.
func (h *host) isFull(q *line, more load) bool {
	if q.over(more) && len(q.consumers) > 0 {
		h.dispatch(q)
	}
	return q.over(more)
}

func (q *line) refuses() bool {
	return q.rules.whenFull != dropOldest && q.rules.whenFull != deadLetterNew
}

func queueFull(q *line) *Error {
	count, bytes := q.Queued()
	return refuse(Full, "%s is full: %d messages of %s are waiting", q.destination(), count, humanize.IBytes(uint64(bytes)))
}

func noRoom(q *line, more load) *Error {
	return refuse(Full, "%s has no room for %d more messages of %s", q.destination(), more.messages, humanize.IBytes(uint64(more.bytes)))
}

// checkRoom refuses all of the admissions if one of their queues has no room, so that sending them
// again repeats nothing. With partial it passes over the queues that refuse for themselves alone.
func (h *host) checkRoom(partial bool, all ...*admission) (err error) {
	var counted []*line
	for _, a := range all {
		if a.isDuplicate() {
			continue
		}
		a.refresh()
		for i := range a.placements {
			p := &a.placements[i]
			for _, q := range p.queues {
				if err != nil || !q.limited() || p.origin.rules().limits != refuseMessage || p.refusesAlone(q, partial) {
					continue
				}
				if q.incoming == (load{}) {
					counted = append(counted, q)
				}
				q.incoming = load{q.incoming.messages + 1, q.incoming.bytes + int64(bodySize(p.message))}
				err = h.checkIncoming(q, p)
			}
		}
	}
	for _, q := range counted {
		q.incoming = load{}
	}
	return err
}

// refusesAlone reports whether the other queues take the message if q has no room. That is so at a
// limit which a client has declared, unless the message is part of more. A post's sender is not
// even told, or any member could stop a channel with a queue of its own.
func (p *placement) refusesAlone(q *line, partial bool) bool {
	return q.rules.alone && (partial || p.isPost())
}

func (p *placement) isPost() bool {
	_, post := community.ChannelOf(p.message.Destination)
	return post
}

// limited reports whether the queue has a limit at which it refuses.
func (q *line) limited() bool {
	return (q.rules.maxMessages >= 0 || q.rules.maxBytes >= 0) && q.refuses()
}

func (h *host) checkIncoming(q *line, p *placement) error {
	var refusal *Error
	if h.isFull(q, q.incoming) {
		refusal = queueFull(q)
	} else if channel, _ := community.ChannelOf(p.message.Destination); channel == community.World && isMailbox(q) {
		refusal = h.checkWorldShare(q, int64(bodySize(p.message)))
	}
	if refusal == nil {
		return nil
	}
	q.totals.Refused++
	return refusal
}

// trim drops the oldest messages of a queue that makes room in that way.
func (h *host) trim(q *line) {
	for q.rules.whenFull == dropOldest && h.isFull(q, load{}) {
		if q.rules.alone { // drop-head, which with priorities is not the oldest
			h.condemn(q, q.ClaimHead(), chore{reason: Overflow})
		} else {
			h.condemn(q, q.OldestQueued(), chore{reason: Overflow})
		}
	}
}
