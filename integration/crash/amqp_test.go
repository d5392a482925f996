package crash

import (
	"errors"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

type amqpClient struct {
	conn        *amqp.Connection
	channel     *amqp.Channel
	deliveries  <-chan amqp.Delivery
	queue       string
	transaction bool
}

func dialAMQP(addr, queue string, transaction bool) (*amqpClient, error) {
	conn, err := amqp.DialConfig("amqp://guest:guest@"+addr, amqp.Config{Heartbeat: hubtest.Patience})
	if err != nil {
		return nil, err
	}
	c := &amqpClient{conn: conn, queue: queue, transaction: transaction}
	if err := c.openChannel(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *amqpClient) openChannel() (err error) {
	c.channel, err = c.conn.Channel()
	if err != nil {
		return err
	}
	if c.transaction {
		return c.channel.Tx()
	}
	return c.channel.Confirm(false)
}

func (c *amqpClient) send(bodies [][]byte, confirmed func(int)) error {
	var confirms []*amqp.DeferredConfirmation
	for _, body := range bodies {
		confirm, err := c.channel.PublishWithDeferredConfirm("", c.queue, false, false,
			amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
		if err != nil {
			return err
		}
		confirms = append(confirms, confirm)
	}
	if c.transaction {
		if err := c.channel.TxCommit(); err != nil {
			return err
		}
	}
	for i, confirm := range confirms {
		if !c.transaction && !confirm.Wait() {
			return errors.New("a message was not confirmed")
		}
		confirmed(i)
	}
	return nil
}

func (c *amqpClient) subscribe() (err error) {
	if err := c.channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	c.deliveries, err = c.channel.Consume(c.queue, "", false, false, false, false, nil)
	return err
}

func (c *amqpClient) receive() (delivery, error) {
	select {
	case d, open := <-c.deliveries:
		if !open {
			return delivery{}, amqp.ErrClosed
		}
		return delivery{body: d.Body, redelivered: d.Redelivered, tag: strconv.FormatUint(d.DeliveryTag, 10)}, nil
	case <-time.After(hubtest.Patience):
		return delivery{}, errors.New("no message came")
	}
}

// acknowledge closes the channel when there is no transaction, because close-ok
// is then the only confirmation of an acknowledgement that AMQP has.
func (c *amqpClient) acknowledge(batch []delivery) (bool, error) {
	for _, d := range batch {
		tag, _ := strconv.ParseUint(d.tag, 10, 64)
		if err := c.channel.Ack(tag, false); err != nil {
			return false, err
		}
	}
	if c.transaction {
		return false, c.channel.TxCommit()
	}
	// Close also succeeds on a dead channel; opening the next proves that this one was not.
	if err := c.channel.Close(); err != nil {
		return false, err
	}
	if err := c.openChannel(); err != nil {
		return false, err
	}
	return true, c.subscribe()
}

func (c *amqpClient) close() { _ = c.conn.Close() }
