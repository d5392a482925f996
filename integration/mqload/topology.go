package main

import (
	"fmt"
	"strconv"
)

const topicExchange = "amq.topic"

// The bits of the methods that are sent without waiting for an answer.
const (
	durableNoWait = "\x12"
	bindNoWait    = "\x01"
	deleteNoWait  = "\x04"
	consumeNoWait = "\x08"
)

func queueName(n int) string {
	if *queues == 1 {
		return *queue
	}
	return *queue + "-" + strconv.Itoa(n)
}

// waitingQueue is where messages with a -ttl expire.
func waitingQueue() string { return *queue + "-waiting" }

func field(name, value string) string { return short(name) + "S" + long(value) }

// manageAMQP does work on a connection of its own, and waits until the broker has done it too.
func manageAMQP(work func(*amqpClient)) error {
	conn, err := connect()
	if err != nil {
		return err
	}
	c, err := loginAMQP(conn)
	if err != nil {
		return err
	}
	defer c.close()
	work(c)
	return c.setPrefetch()
}

func (c *amqpClient) declare() {
	arguments := ""
	if *queueType != "" {
		arguments = field("x-queue-type", *queueType)
	}
	if *ttl > 0 {
		deadLetters := field("x-dead-letter-exchange", "") + field("x-dead-letter-routing-key", *queue)
		c.frame(1, 1, method(queueDeclare, "\x00\x00"+short(waitingQueue())+durableNoWait+long(arguments+deadLetters)))
	}
	if *priorities > 0 {
		arguments += short("x-max-priority") + "I" + string(be.AppendUint32(nil, uint32(*priorities-1)))
	}
	bind := func(n int, key string) {
		c.frame(1, 1, method(queueBind, "\x00\x00"+short(queueName(n))+short(topicExchange)+short(key)+bindNoWait+long("")))
	}
	for n := range *queues {
		c.frame(1, 1, method(queueDeclare, "\x00\x00"+short(queueName(n))+durableNoWait+long(arguments)))
		if *topic {
			bind(n, *queue)
		}
	}
	for n := range *bindings {
		bind(n%*queues, fmt.Sprintf("%s.%d.*", *queue, n))
	}
}

func (c *amqpClient) deleteQueues() {
	if *ttl > 0 {
		c.frame(1, 1, method(queueDelete, "\x00\x00"+short(waitingQueue())+deleteNoWait))
	}
	for n := range *queues {
		c.frame(1, 1, method(queueDelete, "\x00\x00"+short(queueName(n))+deleteNoWait))
	}
}

// subscribe asks for this consumer's share of the queues.
func (c *amqpClient) subscribe() {
	arguments := ""
	if *label != "" {
		arguments = field("x-selector", fmt.Sprintf("label = '%s'", *label))
	}
	if *queueType == "stream" {
		arguments += field("x-stream-offset", "first")
	}
	for n := c.number % *queues; n < *queues; n += *consumers {
		if *only >= 0 && n != *only {
			continue
		}
		for i := range *subscriptions {
			tag := strconv.Itoa(n + i**queues)
			c.frame(1, 1, method(basicConsume, "\x00\x00"+short(queueName(n))+short(tag)+consumeNoWait+long(arguments)))
		}
	}
}

func appendPublish(b []byte, route int) []byte {
	exchange, key := topicExchange, *queue
	switch {
	case *bindings > 0:
		key += "." + strconv.Itoa(route) + ".new"
	case *ttl > 0:
		exchange, key = "", waitingQueue()
	case !*topic:
		exchange, key = "", queueName(route)
	}
	b = append(be.AppendUint32(b, basicPublish), 0, 0)
	b = append(append(b, byte(len(exchange))), exchange...)
	return append(append(append(b, byte(len(key))), key...), 0)
}

// appendHeader appends the content header of the nth message of all.
func appendHeader(b []byte, n int) []byte {
	const hasHeaders, hasDeliveryMode, hasPriority, hasExpiration = 0x2000, 0x1000, 0x0800, 0x0100
	headers, deliveryMode := "", byte(1)
	if *groups > 0 {
		headers += field("JMSXGroupID", strconv.Itoa(n%*groups))
	}
	if *delay > 0 {
		headers += field("AMQ_SCHEDULED_DELAY", strconv.FormatInt(holdOf(n).Milliseconds(), 10))
	}
	if *label != "" {
		headers += field("label", *label)
	}
	if *persistent {
		deliveryMode = 2
	}
	b = be.AppendUint64(append(b, 0, 60, 0, 0), uint64(*size))
	flagsAt, flags := len(b), uint16(hasDeliveryMode)
	b = append(b, 0, 0)
	if headers != "" {
		b, flags = append(b, long(headers)...), flags|hasHeaders
	}
	b = append(b, deliveryMode)
	if *priorities > 0 {
		b, flags = append(b, byte(priorityOf(n))), flags|hasPriority
	}
	if *ttl > 0 {
		b, flags = append(b, short(strconv.FormatInt(holdOf(n).Milliseconds(), 10))...), flags|hasExpiration
	}
	be.PutUint16(b[flagsAt:], flags)
	return b
}
