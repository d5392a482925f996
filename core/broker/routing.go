package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
)

// maxAncestors bounds a topic's hierarchy, which patterns can make circular.
const maxAncestors = 32

// route returns the queues that a message goes to, each once. The slice is good
// until the next call. from is the sender, or nil for the hub. keys, if there are
// any, take the place of the message's own routing key.
func (h *host) route(m *message.Message, from *Conn, keys ...string) []*line {
	h.round++
	h.targets = h.targets[:0]
	if !m.Destination.IsQueue() {
		h.through(h.exchanges[m.Destination.Exchange], m, from, keys)
		if from != nil { // only a sender makes a post
			h.addInboxes(m)
		}
	} else if len(keys) > 0 {
		h.addNamed(keys)
	} else if q := h.queues[m.Destination.Key]; q != nil {
		h.targets = append(h.targets, q)
	}
	return h.targets
}

// through routes a message in one exchange and those that it leads to. Each is
// entered once, which ends any loop.
func (h *host) through(x *exchange, m *message.Message, from *Conn, keys []string) {
	if x == nil || x.routed == h.round {
		return
	}
	x.routed = h.round
	matched := len(keys) == 0 && h.takeBindings(x, m, from, nil)
	for _, key := range keys {
		keyed := *m
		keyed.Destination.Key = key
		matched = h.takeBindings(x, &keyed, from, keys) || matched
	}
	if !matched {
		if name, found := x.arguments.Get(alternateArgument); found {
			h.through(h.exchanges[name.String()], m, from, keys)
		}
	}
}

// takeBindings follows those that m's key matches, and reports whether there are any.
func (h *host) takeBindings(x *exchange, m *message.Message, from *Conn, keys []string) bool {
	start := len(h.matches)
	h.matches = x.router.Route(m.Destination.Key, m.Properties, h.matches)
	if x.name == message.TopicExchange && len(h.own.Topics) > 0 {
		for n, parent := 0, h.parent(m.Destination.Key); parent != nil && n < maxAncestors; n, parent = n+1, h.parent(parent.Key) {
			h.matches = x.router.Route(parent.Key, m.Properties, h.matches)
		}
	}
	end := len(h.matches)
	for i := start; i < end; i++ {
		switch b := h.matches[i]; {
		case !h.passes(b, m, from):
		case b.exchange != nil:
			h.through(b.exchange, m, from, keys)
		case b.queue.routed != h.round:
			b.queue.routed = h.round
			h.targets = append(h.targets, b.queue)
		}
	}
	h.matches = h.matches[:start]
	return start < end
}

func (h *host) passes(b *binding, m *message.Message, from *Conn) bool {
	if from != nil && (b.notFromConn == from || b.notFromClient != "" && b.notFromClient == from.options.ClientID) {
		return false
	}
	if b.source.name == message.TopicExchange && (!h.mayHear(b, m.Destination.Key) || posesAsPost(m) || h.slipsIn(m)) {
		return false
	}
	if b.selector == nil || h.unfiltered {
		return true
	}
	if from != nil && b.selector.Costly() {
		if matches, known := from.verdicts[m.Serial][b.selector]; known {
			return matches
		}
		if h.postponing {
			h.unheard = append(h.unheard, b.selector)
			return false
		}
	}
	h.subject = selector.Subject{Message: m, ID: m.Serial, Deliveries: 1}
	return b.selector.Matches(&h.subject)
}

func (h *host) mayHear(b *binding, topic string) bool {
	switch {
	case strings.HasPrefix(topic, temporaryPrefix):
		return b.key == topic // private, whatever the wildcards
	case b.user != nil && !b.user.Deleted():
		return b.user.Can(access.Read, h.name, message.Topic(topic))
	}
	return b.trusted
}
