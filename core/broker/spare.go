package broker

import (
	"slices"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// A full queue refuses a post for everyone only where somebody can see that and put it
// right: an owner for a subscriber's inbox, an administrator for a queue that it has bound.

// spares reports whether a post leaves out a queue that has no room for it. The world
// takes half of an inbox at most, so that no member can stop other members' channels.
func (h *host) spares(m *message.Message, q *line) bool {
	channel, ok := community.ChannelOf(m.Destination)
	if !ok || !q.refuses() || q.archive != nil {
		return false
	}
	more := load{q.incoming.messages + 1, q.incoming.bytes + int64(len(m.Body))}
	if isMailbox(q) {
		count, bytes := q.Queued()
		held := load{int64(count) + q.incoming.messages, bytes + q.incoming.bytes}
		asked := h.own.Community != nil && h.own.Community.Inbox.WhenFull != ""
		return channel == community.World && !asked && held.messages > 0 && q.over(load{held.messages + more.messages, held.bytes + more.bytes})
	}
	for b := range q.bindings {
		if b.trusted {
			return false
		}
	}
	return h.full(q, more)
}

// spare removes the targets that a post leaves out. A member is told once for each run of missed posts.
func (h *host) spare(m *message.Message, targets []*line) []*line {
	channel, ok := community.ChannelOf(m.Destination)
	if !ok || h.history.sending.conn == nil { // only a sender makes a post
		return targets
	}
	return slices.DeleteFunc(targets, func(q *line) bool {
		if !h.spares(m, q) {
			q.missing = q.missing && channel != community.World
			return false
		}
		if q.totals.Refused++; isMailbox(q) && !q.missing && h.preparing == nil && !q.over(load{1, noticeSize}) {
			q.missing = true
			h.putNotice(q, community.Notice{Notice: "missed", Channel: channel})
		}
		return true
	})
}

// noticeSize is more than any notice's body.
const noticeSize = 256
