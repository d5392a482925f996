package amqp

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

type channelState uint8

const (
	open        channelState = iota
	closing                  // the hub has sent channel.close, and ignores frames until close-ok
	bothClosing              // the same, but the client's own close has been answered, so it may open the channel again
)

// openChannels are the channels that nobody has begun to close. The reader closes one after an error or
// when the client asks, and the writer when the broker has closed its session. Only the one that claims it does.
type openChannels struct {
	mu        sync.Mutex
	bySession map[*broker.Session]*channel
}

func (o *openChannels) add(ch *channel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bySession == nil {
		o.bySession = map[*broker.Session]*channel{}
	}
	o.bySession[ch.session] = ch
}

// claimClose reports whether the session's channel was still open, and so is the caller's to close.
func (o *openChannels) claimClose(session *broker.Session) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	ch := o.bySession[session]
	if ch != nil {
		ch.closeClaimed.Store(true)
		delete(o.bySession, session)
	}
	return ch != nil
}

// A channel is one broker session. Only the reader uses it, except for closeClaimed.
type channel struct {
	conn         *connection
	number       uint16
	state        channelState
	session      *broker.Session
	closeClaimed atomic.Bool // set by openChannels.claimClose

	lastQueue string // what an empty queue name stands for
	prefetch  int    // for each consumer
	// replyQueue is where direct replies to this channel go, while the consumer replyTag runs.
	replyQueue, replyTag string

	incoming incoming

	confirming           bool
	published, confirmed uint64

	tx      *broker.Tx // set in transaction mode
	returns []byte     // basic.return frames that wait for the commit
}

// handle acts on a frame. An error that it returns ends the connection.
func (ch *channel) handle(ctx context.Context, frame wire.Frame) error {
	c := ch.conn
	if ch.state == open && ch.closeClaimed.Load() {
		ch.close()
	}
	var err error
	switch {
	case ch.state != open:
		ch.handleWhileClosing()
	case frame.Type != ch.incoming.expectedFrame():
		return wire.Errorf(wire.UnexpectedFrame, "expected a %s frame on channel %d, not a %s frame", ch.incoming.expectedFrame(), ch.number, frame.Type)
	case frame.Type == wire.MethodFrame:
		err = ch.handleMethod(ctx, c.method, frame.Payload)
	default:
		c.method = wire.BasicPublish
		err = ch.handleContent(ctx, frame)
	}
	if err == nil {
		return nil
	}
	protocolErr := asProtocolError(err)
	if protocolErr == nil || !protocolErr.Code.Soft() {
		return err
	}
	c.Log().Debug("channel closed", "error", refusal.ForLog(err))
	if closed := ch.close(); closed {
		c.send(protocolErr.AppendClose(nil, ch.number, c.method))
	}
	return nil
}

func (ch *channel) handleWhileClosing() {
	switch ch.conn.method {
	case wire.ChannelCloseOk:
		ch.conn.channels[ch.number] = nil
	case wire.ChannelClose:
		ch.state = bothClosing
		ch.replyOk(wire.ChannelCloseOk, false)
	}
}

// close ends the session. It reports false if the writer has already sent channel.close.
func (ch *channel) close() (wasOpen bool) {
	wasOpen = ch.conn.openChannels.claimClose(ch.session)
	ch.session.Close()
	ch.conn.consumers.removeChannel(ch.number)
	ch.dropIncoming()
	ch.state, ch.returns = closing, nil
	return wasOpen
}

func (ch *channel) begin(method wire.Method) wire.Builder { return ch.conn.begin(ch.number, method) }

// replyOk replies with a method that has no arguments, unless the client said not to.
func (ch *channel) replyOk(method wire.Method, noWait bool) {
	if !noWait {
		ch.conn.reply(ch.begin(method))
	}
}

// handleMethod acts on a method. Its strings lie in the read buffer, so what is kept is cloned.
func (ch *channel) handleMethod(ctx context.Context, method wire.Method, arguments []byte) error {
	d := wire.View(arguments)
	switch method {
	case wire.BasicPublish:
		return ch.beginPublish(arguments)
	case wire.BasicAck, wire.BasicNack, wire.BasicReject:
		return ch.settle(method, &d)
	case wire.BasicGet:
		return ch.get(&d)
	case wire.BasicConsume:
		return ch.consume(&d)
	case wire.BasicCancel:
		return ch.cancel(&d)
	case wire.BasicQos:
		return ch.qos(&d)
	case wire.BasicRecover, wire.BasicRecoverAsync:
		return ch.recover(method, &d)
	case wire.QueueDeclare:
		return ch.declareQueue(&d)
	case wire.QueueBind, wire.QueueUnbind, wire.ExchangeBind, wire.ExchangeUnbind:
		return ch.bind(method, &d)
	case wire.QueuePurge, wire.QueueDelete:
		return ch.purgeOrDeleteQueue(method, &d)
	case wire.ExchangeDeclare:
		return ch.declareExchange(&d)
	case wire.ExchangeDelete:
		return ch.deleteExchange(&d)
	case wire.ConfirmSelect:
		return ch.selectConfirms(&d)
	case wire.TxSelect:
		return ch.selectTx()
	case wire.TxCommit, wire.TxRollback:
		return ch.endTx(ctx, method)
	case wire.ChannelFlow:
		return ch.flow(&d)
	case wire.ChannelClose:
		ch.close()
		ch.conn.channels[ch.number] = nil
		ch.replyOk(wire.ChannelCloseOk, false)
	case wire.AccessRequest: // a relic of AMQP 0-8, which old programs still call
		ch.conn.reply(ch.begin(wire.AccessRequestOk).Short(1))
	case wire.ChannelCloseOk, wire.BasicCancelOk: // harmless, so ignored
	case wire.ChannelOpen:
		return wire.Errorf(wire.ChannelError, "second 'channel.open' seen on channel %d", ch.number)
	default:
		return wire.Errorf(wire.CommandInvalid, "a client may not send %s on channel %d", method, ch.number)
	}
	return nil
}

func (ch *channel) flow(d *wire.Decoder) error {
	active := d.Bit()
	if err := d.Err(); err != nil {
		return err
	}
	if !active {
		return wire.Errorf(wire.NotImplemented, "active=false; limit deliveries with basic.qos")
	}
	ch.conn.reply(ch.begin(wire.ChannelFlowOk).Bit(true))
	return nil
}

func (ch *channel) selectConfirms(d *wire.Decoder) error {
	noWait := d.Bit()
	if err := d.Err(); err != nil {
		return err
	}
	if ch.tx != nil {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.confirming = true
	ch.replyOk(wire.ConfirmSelectOk, noWait)
	return nil
}

func (ch *channel) selectTx() error {
	if ch.confirming {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.tx = ch.session.Begin()
	}
	ch.replyOk(wire.TxSelectOk, false)
	return nil
}

func (ch *channel) endTx(ctx context.Context, method wire.Method) error {
	if ch.tx == nil {
		return wire.Errorf(wire.PreconditionFailed, "channel is not transactional")
	}
	if method == wire.TxRollback {
		ch.tx.Rollback()
		ch.replyOk(wire.TxRollbackOk, false)
	} else {
		if err := ch.conn.retryWhileDiskFull(ctx, ch.tx.Commit); err != nil {
			return err
		}
		ch.conn.send(ch.returns)
		ch.replyOk(wire.TxCommitOk, false)
	}
	ch.tx, ch.returns = ch.session.Begin(), nil
	return nil
}
