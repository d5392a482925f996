package stomp

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core/broker"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

const (
	// maxSubscriptions is how many subscriptions a connection may have.
	maxSubscriptions = 10_000
	// maxLabel bounds, in bytes, the names that a client gives to what is its own.
	maxLabel = 1024
)

type subscription struct {
	id          string // empty only on 1.0
	destination string // as the client wrote it
	name        string // of a durable or shared subscription
	consumer    *broker.Consumer

	browser  bool
	implicit bool // made for a reply-to, not by SUBSCRIBE
	// keepsUnacked is RabbitMQ's rule for UNSUBSCRIBE, which leaves the client
	// what it holds. By ActiveMQ's, that goes back to the queue.
	keepsUnacked bool
}

// key identifies a subscription in its connection. No id holds a NUL.
func (s *subscription) key() string {
	if s.id == "" {
		return "\x00" + s.destination
	}
	return s.id
}

func checkLabel(what, label string) error {
	if len(label) > maxLabel {
		return fmt.Errorf("the name of %s may have %d bytes", what, maxLabel)
	}
	return nil
}

func (c *connection) subscribe(f *wire.Frame) error {
	destination, err := required(f, "destination")
	if err != nil {
		return err
	}
	id, err := required(f, "id")
	if err != nil && c.format.Version > wire.V10 {
		return err
	}
	if err := checkLabel("a subscription", id); err != nil {
		return err
	}
	if composite(destination) != nil {
		return fmt.Errorf("%.300q names several destinations; subscribe to each by itself", destination)
	}
	c.checkedQueue = ""
	source, err := c.resolve(destination)
	if err != nil {
		return err
	}
	options, err := c.subscribeOptions(f, source)
	if err != nil {
		return err
	}
	// The client's own subscription to its reply queue replaces the one made for it.
	if old := c.subscriptions[destination]; old != nil && old.implicit {
		c.remove(old)
	}
	s := &subscription{id: id, destination: destination, name: options.Name, browser: options.Browse, keepsUnacked: f.Get("prefetch-count") != ""}
	if err := c.add(s, options); err != nil {
		return err
	}
	c.strayAcks = c.strayAcks || s.browser || options.AutoAck
	// The receipt goes before the first message, and so not with the others.
	c.replies, f.Headers = c.appendReceipt(c.replies), f.Headers[:0]
	c.handOverReplies()
	s.consumer.Start()
	return nil
}

// add makes s's consumer, which is yet to be started.
func (c *connection) add(s *subscription, options broker.SubscribeOptions) (err error) {
	switch old := c.subscriptions[s.key()]; {
	case old != nil && old.browser: // Clients browse again without unsubscribing.
		c.remove(old)
	case old != nil:
		return fmt.Errorf("there is already a subscription %.80q on this connection; give each its own id", cmp.Or(s.id, s.destination))
	case len(c.subscriptions) >= maxSubscriptions:
		return fmt.Errorf("a connection may have %d subscriptions", maxSubscriptions)
	case c.subscriptions == nil:
		c.subscriptions = map[string]*subscription{}
	}
	s.id, s.destination, s.name = strings.Clone(s.id), strings.Clone(s.destination), strings.Clone(s.name)
	options.Label = s.id
	if s.consumer, err = c.session.Subscribe(options); err != nil {
		return err
	}
	c.subscriptions[s.key()] = s
	if t := c.temporaries[s.destination]; t != nil {
		t.consumers++
	}
	return nil
}

func (c *connection) remove(s *subscription) {
	s.consumer.Withdraw(!s.keepsUnacked)
	c.strayAcks = c.strayAcks || !s.keepsUnacked
	delete(c.subscriptions, s.key())
	if t := c.temporaries[s.destination]; t != nil {
		t.consumers--
	}
}

// unsubscribe detaches a subscription, and removes a durable one if the frame
// has the headers that made it durable.
func (c *connection) unsubscribe(f *wire.Frame) error {
	id, destination := f.Get("id"), f.Get("destination")
	named := c.subscriptions[id]
	if named != nil {
		destination = named.destination
	}
	identity, err := c.identity(f, destination)
	if err != nil {
		return err
	}
	switch {
	case named != nil:
		c.remove(named)
		if identity.durable && named.name != "" {
			return c.session.Unsubscribe(named.name)
		}
	case identity.durable:
		c.removeAll(func(s *subscription) bool { return s.name == identity.name })
		return c.session.Unsubscribe(identity.name)
	case id != "":
		return fmt.Errorf("there is no subscription with the id %.80q on this connection", id)
	case destination == "":
		return fmt.Errorf("%s needs the header id", f.Command)
	case !c.removeAll(func(s *subscription) bool { return s.destination == destination }):
		return fmt.Errorf("there is no subscription to %.300q on this connection", destination)
	}
	return nil
}

// removeAll reports whether it removed any.
func (c *connection) removeAll(chosen func(*subscription) bool) bool {
	before := len(c.subscriptions)
	for _, s := range c.subscriptions {
		if chosen(s) {
			c.remove(s)
		}
	}
	return len(c.subscriptions) < before
}
