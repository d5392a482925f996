package metrics

import (
	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/core/message"
)

// queueParts choose among the series of a queue.
type queueParts struct{ lengths, consumers, bytes, deliveries, published bool }

func (s *rabbitScrape) eachQueue(visit func(vhost string, q *inspect.DestinationStatus)) (count int) {
	var q inspect.DestinationStatus
	for _, vhost := range s.vhosts {
		for q = range s.hub.Core.Destinations(vhost, message.Destination{}) {
			if !q.Destination.IsQueue() {
				break
			}
			visit(vhost, &q)
			count++
		}
	}
	return count
}

// writeQueues returns how many there are.
func (s *rabbitScrape) writeQueues(parts queueParts) int {
	queues, kinds := table{prefix: s.prefix}, table{prefix: s.prefix}
	count := s.eachQueue(func(vhost string, q *inspect.DestinationStatus) {
		queues.row("queue", q.Destination.Key, "vhost", vhost).addQueue(q, parts)
		kinds.row("membership", "leader", "queue", q.Destination.Key, "queue_type", "rabbit_"+q.Type+"_queue", "vhost", vhost).
			add("queue_info", "Always 1; a label is the queue's type.", 1)
	})
	queues.write(s.w)
	kinds.write(s.w)
	return count
}

// writeQueueSums returns how many queues there are. Its counters are the connections', since the queues' would fall when one is deleted.
func (s *rabbitScrape) writeQueueSums() int {
	var sum inspect.DestinationStatus
	count := s.eachQueue(func(_ string, q *inspect.DestinationStatus) { sum = sum.Plus(*q) })
	traffic := s.sumTraffic(everyProtocol)
	sum.Deliveries, sum.Enqueued = traffic.Deliveries, traffic.Routed
	s.writeRow(func(r *row) {
		r.addQueue(&sum, queueParts{lengths: true, consumers: true, bytes: true, deliveries: true, published: true})
	})
	return count
}

// addQueue leaves out delayed messages, which RabbitMQ has in no queue.
func (r *row) addQueue(q *inspect.DestinationStatus, parts queueParts) {
	if parts.lengths {
		r.add("queue_messages_ready", "Messages that a consumer could take now.", float64(q.Ready))
		r.add("queue_messages_unacked", "Messages that a consumer has not yet acknowledged.", float64(q.Pending))
		r.add("queue_messages", "Ready and unacknowledged messages.", float64(q.Ready+q.Pending))
	}
	if parts.consumers {
		r.add("queue_consumers", "Consumers.", float64(q.Consumers))
	}
	if parts.bytes {
		r.add("queue_messages_bytes", "The size of the bodies held, delayed ones included.", float64(q.Bytes))
	}
	if parts.published {
		r.add("queue_messages_published_total", "Messages put in.", float64(q.Enqueued))
	}
	if d := &q.Deliveries; parts.deliveries {
		r.add("queue_messages_delivered_ack_total", helpPushed, float64(d.Pushed))
		r.add("queue_messages_delivered_total", helpPushedAutoAck, float64(d.PushedAutoAck))
		r.add("queue_get_ack_total", helpPulled, float64(d.Pulled))
		r.add("queue_get_total", helpPulledAutoAck, float64(d.PulledAutoAck))
		r.add("queue_get_empty_total", helpEmptyPulls, float64(d.EmptyPulls))
		r.add("queue_messages_redelivered_total", helpRedelivered, float64(d.Redelivered))
		r.add("queue_messages_acked_total", helpAcked, float64(d.Acked))
	}
}
