package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
)

// As in ActiveMQ, the topic VirtualTopic.X feeds each queue that is called Consumer.NAME.VirtualTopic.X.
// Such a queue has a binding that follows from its name and is not stored, so the topic's messages reach
// it as they reach any subscriber: through the topic's steps, encryption, pauses and history.
// Whoever makes the queue, gives it arguments or reads it needs the right to read the topic too.

// virtualTopicOf returns the topic that feeds a queue because of its name. That may have wildcards.
func virtualTopicOf(queue string) (topic message.Destination, found bool) {
	rest, found := strings.CutPrefix(queue, "Consumer.")
	if !found {
		return topic, false
	}
	consumer, key, _ := strings.Cut(rest, ".")
	first, _, _ := strings.Cut(key, ".")
	return message.Topic(bindingKey(key)), first == "VirtualTopic" && consumer != "*" && consumer != ">"
}

// HasVirtualTopic reports whether a virtual topic feeds the queue of that name.
func HasVirtualTopic(queue string) bool {
	_, found := virtualTopicOf(queue)
	return found
}

func (h *host) linkVirtualTopic(q *line) {
	if topic, found := virtualTopicOf(q.name); found {
		_ = h.link(&binding{source: h.exchanges[message.TopicExchange], queue: q, key: topic.Key, virtual: true, trusted: true}) // a topic router takes any key
	}
}

// needVirtualTopic checks the right to the topic, if any, that feeds a queue. With
// wildcards, a pattern among the user's rights has to cover them.
func (c *Conn) needVirtualTopic(queue string) error {
	topic, found := virtualTopicOf(queue)
	if !found {
		return nil
	}
	return c.need(access.Read, topic)
}

// mayFeed reports whether a message that was sent to a topic passes a virtual topic's binding. The queue's
// readers have been checked for the binding's own key, so the queue goes on collecting whatever becomes of
// the user who made it. That user's right counts for other topics, and for what leaves as a dead letter.
func (h *host) mayFeed(b *binding, topic string) bool {
	if topic == b.key && !b.queue.rules.declaredExchange {
		return true
	}
	bound := *b
	bound.user = h.broker.options.Users.Lookup(b.queue.user)
	bound.permitted = bound.user != nil && bound.user.HasPermissions()
	return h.mayHear(&bound, topic)
}
