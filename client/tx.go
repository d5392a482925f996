package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	wire "github.com/sluicemq/sluice/internal/wire/native"
)

// A Tx is sends and acknowledgements that take effect together or, even across a
// crash, not at all. If any of them fails, so does Commit. The hub rolls back one
// whose connection is lost, or that is idle for its limits.transaction_idle.
type Tx struct {
	client *Client
	conn   *connection
	number uint64

	// Guarded by Client.mu.
	acked    []*Delivery
	err      error
	finished bool
}

// Begin starts a transaction. A client may have several.
func (c *Client) Begin(ctx context.Context) (*Tx, error) {
	if err := c.lockWhenReady(ctx, nil, wire.Begin); err != nil {
		return nil, err
	}
	defer c.mu.Unlock()
	c.lastID++
	c.sendUnanswered(wire.Frame{Type: wire.Begin, Tx: c.lastID})
	return &Tx{client: c, conn: c.conn, number: c.lastID}, nil
}

// Send adds a message. It does not wait for the hub, whose refusal Commit reports.
func (tx *Tx) Send(ctx context.Context, to string, m *Message, options ...SendOption) error {
	c := tx.client
	c.mu.Lock()
	over := tx.finished
	c.mu.Unlock()
	if over {
		return ErrClosed
	}
	err := c.post(ctx, tx, to, m, func(error) {}, options)
	c.mu.Lock()
	defer c.mu.Unlock()
	return tx.recordError(err)
}

// Ack adds an acknowledgement. If the transaction is rolled back, the message is requeued.
func (tx *Tx) Ack(d *Delivery) error {
	tx.client.mu.Lock()
	defer tx.client.mu.Unlock()
	switch {
	case tx.finished:
		return ErrClosed
	case d.client != tx.client || d.tag == 0:
		return tx.recordError(&refusal{ErrInvalid, "the delivery is another client's, or was acknowledged automatically"})
	case d.conn != tx.conn:
		return tx.recordError(ErrConnectionLost)
	}
	err := d.sendSettle(wire.Frame{Tx: tx.number, Outcome: wire.Ack})
	if err == nil {
		tx.acked = append(tx.acked, d)
	}
	return tx.recordError(err)
}

func (tx *Tx) recordError(err error) error {
	if tx.err == nil {
		tx.err = err
	}
	return err
}

// Commit returns nil once the transaction is on disk. If the connection is lost
// meanwhile, it asks the hub what happened once it is back. ErrRolledBack means
// that nothing was done; after any other error, as that of ctx, it is not known.
func (tx *Tx) Commit(ctx context.Context) error {
	return tx.finish(ctx, wire.Frame{Type: wire.Commit})
}

// Prepare is the first phase of a two-phase (XA) commit. Once it has returned nil
// the transaction cannot fail: it waits under the name xid, through crashes, for
// CommitPrepared or RollbackPrepared from any client of the same user. An xid is
// any 1 to 512 bytes. After an error other than ErrRolledBack, Recover tells
// whether it was prepared.
func (tx *Tx) Prepare(ctx context.Context, xid string) error {
	return tx.finish(ctx, wire.Frame{Type: wire.Prepare, Name: xid})
}

func (tx *Tx) finish(ctx context.Context, f wire.Frame) error {
	c := tx.client
	err := c.lockWhenReady(ctx, tx.conn, f.Type)
	if err != nil {
		c.mu.Lock()
	}
	if tx.finished {
		c.mu.Unlock()
		return ErrClosed
	}
	tx.err = cmp.Or(tx.err, err)
	if tx.err != nil {
		defer c.mu.Unlock()
		tx.abort()
		return fmt.Errorf("%w: %w", ErrRolledBack, tx.err)
	}
	tx.finished, f.Tx = true, tx.number
	if f.Type == wire.Commit && !c.options.NoReconnect {
		c.lastNumber++
		f.Number = c.lastNumber
	}
	answer := make(chan error, 1)
	c.submit(request{kind: f.Type, frame: f.Append(nil, 0), number: f.Number, repeatable: f.Type == wire.Commit, done: func(err error) {
		if _, refused := err.(*refusal); refused {
			c.mu.Lock()
			tx.requeue()
			c.mu.Unlock()
			if !errors.Is(err, ErrRolledBack) {
				err = fmt.Errorf("%w: %w", ErrRolledBack, err)
			}
		}
		answer <- err
	}})
	c.mu.Unlock()
	return c.await(ctx, answer)
}

// Rollback discards the transaction. It does nothing to one that is over, so it can be deferred.
func (tx *Tx) Rollback() {
	tx.client.mu.Lock()
	defer tx.client.mu.Unlock()
	if !tx.finished {
		tx.abort()
	}
}

// abort and requeue need Client.mu.
func (tx *Tx) abort() {
	tx.finished = true
	if tx.conn == tx.client.conn {
		tx.client.sendUnanswered(wire.Frame{Type: wire.Rollback, Tx: tx.number})
		tx.requeue()
	}
}

func (tx *Tx) requeue() {
	for _, d := range tx.acked {
		d.settled = false
		_ = d.sendSettle(wire.Frame{Outcome: wire.Requeue}) // If the connection has gone, so has the delivery.
	}
}

// CommitPrepared is the second phase of a two-phase commit. If its answer is lost,
// call it again: ErrNotFound then says that the first call took effect.
func (c *Client) CommitPrepared(ctx context.Context, xid string) error {
	_, err := c.call(ctx, wire.Frame{Type: wire.CommitPrepared, Name: xid})
	return err
}

// RollbackPrepared drops a prepared transaction's sends, and requeues what it
// acknowledged. A lost answer is dealt with as for CommitPrepared.
func (c *Client) RollbackPrepared(ctx context.Context, xid string) error {
	_, err := c.call(ctx, wire.Frame{Type: wire.RollbackPrepared, Name: xid})
	return err
}

// Recover returns the xids of the transactions that are prepared and not over:
// the user's own, or for an administrator all.
func (c *Client) Recover(ctx context.Context) ([]string, error) {
	got, err := c.call(ctx, wire.Frame{Type: wire.Recover})
	if err != nil {
		return nil, err
	}
	return got.texts, nil
}
