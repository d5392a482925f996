package stomp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// maxTransactions is how many transactions a connection may have open.
const maxTransactions = 1000

func (c *connection) send(f *wire.Frame) error {
	name, err := required(f, "destination")
	if err != nil {
		return err
	}
	tx, err := c.transaction(f)
	if err != nil {
		return err
	}
	m := &c.message
	if err := f.ReadMessage(m); err != nil {
		return err
	}
	if isTemporary(m.ReplyTo) {
		m.ReplyTo, err = c.replyAddress(m.ReplyTo)
		if err != nil {
			return err
		}
	}
	if err := checkTransformation(f); err != nil {
		return err
	}
	name, _, err = c.cutOptions(name)
	if err != nil { // a sender may share the destination's text with its consumers
		return err
	}
	if parts := c.splitComposite(name); parts != nil {
		return c.sendToEach(parts, tx)
	}
	m.Destination, err = c.resolve(name)
	if err != nil {
		return err
	}
	if m.Destination.IsQueue() && takesQueueHeaders(name) {
		if err := c.requestQueues(m.Destination); err != nil {
			return err
		}
	}
	if tx != nil {
		_, err = tx.Send(m)
	} else {
		_, err = c.session.Send(m)
	}
	return err
}

func (c *connection) sendToEach(names []string, tx *broker.Tx) error {
	destinations, err := c.resolveAll(nil, names)
	if err == nil && slices.ContainsFunc(destinations, message.Destination.IsQueue) {
		err = c.requestQueues(destinations...)
	}
	switch {
	case err != nil:
		return err
	case tx != nil:
		return tx.SendToEach(&c.message, destinations)
	}
	return c.session.SendToEach(&c.message, destinations)
}

// requestQueues applies the queue headers of the message that is about to be sent.
func (c *connection) requestQueues(destinations ...message.Destination) error {
	request, err := takeQueueHeaders(&c.message)
	if err != nil || request.IsZero() {
		return err
	}
	for _, d := range destinations {
		if !d.IsQueue() {
			continue
		}
		if err := c.session.RequestQueue(d.Key, request); err != nil {
			return err
		}
	}
	return nil
}

// settle handles ACK and NACK. The headers message-id and ack of a MESSAGE are
// equal, so either way of naming it works on every version.
func (c *connection) settle(f *wire.Frame) error {
	named := f.Find("message-id", "id")
	if named.Value == "" {
		return fmt.Errorf("%s needs the header id or message-id", f.Command)
	}
	id, err := strconv.ParseUint(named.Value, 10, 64)
	if err != nil {
		return fmt.Errorf("header %s is %.40q, which is not the message-id of any MESSAGE", named.Name, named.Value)
	}
	settlement := broker.Settlement{ID: id}
	if f.Command == wire.Nack {
		requeue, err := f.Find("requeue").Bool(true)
		if err != nil {
			return err
		}
		settlement.Outcome = broker.Reject
		if requeue {
			settlement.Outcome = broker.Requeue
		}
	}
	tx, err := c.transaction(f)
	if err != nil {
		return err
	}
	if tx != nil {
		return tx.Settle(settlement)
	}
	err = c.session.Settle(settlement)
	if c.toleratesUnknownAcks && refusal.CodeOf(err) == refusal.Invalid {
		// A receipt would promise that the message is gone.
		if _, wantsReceipt := f.Lookup("receipt"); !wantsReceipt {
			return nil
		}
	}
	return err
}

// transaction returns the transaction that a frame is part of, or nil.
func (c *connection) transaction(f *wire.Frame) (*broker.Tx, error) {
	name := f.Get("transaction")
	if name == "" {
		return nil, nil
	}
	if tx := c.transactions[name]; tx != nil {
		return tx, nil
	}
	return nil, fmt.Errorf("there is no transaction %.80q; send BEGIN first", name)
}

func (c *connection) begin(f *wire.Frame) error {
	name, err := required(f, "transaction")
	switch {
	case err != nil:
		return err
	case len(name) > maxLabel:
		return checkLabel("a transaction", name)
	case c.transactions[name] != nil:
		return fmt.Errorf("transaction %.80q has already begun", name)
	case len(c.transactions) >= maxTransactions:
		return fmt.Errorf("a connection may have %d transactions open", maxTransactions)
	case c.transactions == nil:
		c.transactions = map[string]*broker.Tx{}
	}
	c.transactions[strings.Clone(name)] = c.session.Begin()
	return nil
}

// endTransaction handles COMMIT and ABORT.
func (c *connection) endTransaction(f *wire.Frame) error {
	name, err := required(f, "transaction")
	if err != nil {
		return err
	}
	tx, err := c.transaction(f)
	if err != nil {
		return err
	}
	delete(c.transactions, name)
	if f.Command == wire.Commit {
		return tx.Commit()
	}
	tx.Rollback()
	return nil
}
