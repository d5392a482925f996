package stomp

// DescribesQueue reports whether RabbitMQ or the hub takes a header of a SEND for a description of the queue.
func DescribesQueue(name string) bool {
	switch name {
	case "durable", "auto-delete", "exclusive", "x-queue-type", "x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes",
		"x-overflow", "x-max-priority", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-delivery-limit",
		"x-single-active-consumer", "x-consumer-timeout", "x-max-age", "x-stream-max-segment-size-bytes",
		"x-stream-filter-size-bytes", "x-stream-filter", "x-stream-match-unfiltered":
		return true
	}
	return false
}
