package broker

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
)

// As in ActiveMQ, the topic VirtualTopic.X feeds each queue that is called Consumer.NAME.VirtualTopic.X.
// Such a queue has a binding that follows from its name and is not stored, so the topic's messages reach
// it as they reach any subscriber: through the topic's steps, encryption, pauses and history.
// Whoever makes the queue, gives it arguments or reads it needs the right to read the topic too.

func (h *host) linkVirtualTopic(q *Queue) {
	if topic, found := naming.VirtualTopicOf(q.Name); found {
		_ = h.link(&binding{source: h.exchanges[message.TopicExchange], queue: q, key: topic.Key, virtual: true, trusted: true}) // a topic router takes any key
	}
}

// needVirtualTopic checks the right to the topic, if any, that feeds a queue. With
// wildcards, a pattern among the user's rights has to cover them.
func (c *Conn) needVirtualTopic(queue string) error {
	topic, found := naming.VirtualTopicOf(queue)
	if !found {
		return nil
	}
	return c.needRight(access.Read, topic)
}

// mayFeed reports whether a message that was sent to a topic passes a virtual topic's binding. The queue's
// readers have been checked for the binding's own key, so the queue goes on collecting whatever becomes of
// the user who made it. That user's right counts for other topics, and for what leaves as a dead letter.
func (h *host) mayFeed(b *binding, topic string) bool {
	if topic == b.key && !b.queue.rules.DeclaredExchange {
		return true
	}
	bound := *b
	bound.user = h.broker.options.Users.Lookup(b.queue.User)
	bound.permitted = bound.user != nil && bound.user.HasPermissions()
	return h.mayReceive(&bound, topic)
}
