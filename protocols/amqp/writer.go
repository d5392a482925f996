package amqp

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/trail"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
	"github.com/sluicemq/sluice/protocols/internal/socket"
)

// eventRoom is enough for the method and the header of nearly any delivery. A
// larger one makes the buffer grow.
const eventRoom = 4 << 10

// zeroCopySize is the size of a body, and of its frames, from which a system call costs less than a copy.
const zeroCopySize = 48 << 10

// A writer turns a connection's outbox into frames, many to a system call.
type writer struct {
	conn    *connection
	buffer  []byte // borrowed for one batch of events
	message message.Message
	err     error // the first failure, after which nothing is written
}

// run returns once the broker has ended the connection and all that it owed has left.
func (w *writer) run() {
	c := w.conn
	for w.err == nil {
		switch events, ended := c.core.Take(); {
		case len(events) > 0:
			w.write(events)
		case ended == nil:
			<-c.core.Ready()
		case errors.Is(ended, broker.ErrClosed):
			return
		default:
			w.force(wire.Errorf(wire.ConnectionForced, "%v", ended))
			return
		}
	}
	defer c.core.Close()
	if protocolErr := asProtocolError(w.err); protocolErr != nil {
		w.force(protocolErr)
		return
	}
	// The client has stopped listening, but the acknowledgements that it has sent still count.
	select {
	case <-c.core.Done():
	case <-time.After(socket.DrainTime):
	}
}

// force closes the connection for a reason that the reader knows nothing of.
func (w *writer) force(reason *wire.Error) {
	w.conn.socket.Interrupt()
	_ = w.conn.socket.Write(w.conn.goodbye(reason, 0)) // it is closed either way
}

func (w *writer) write(events []broker.Event) {
	w.buffer = socket.GetBuffer()
	for i := 0; i < len(events) && w.err == nil; i++ {
		w.makeRoom(eventRoom)
		w.event(&events[i])
	}
	w.flush()
	socket.PutBuffer(w.buffer)
	// The last message must not keep its journal page in memory.
	properties := w.message.Properties
	clear(properties[:cap(properties)])
	w.buffer, w.message = nil, message.Message{Properties: properties[:0]}
}

func (w *writer) makeRoom(size int) {
	if len(w.buffer)+size > cap(w.buffer) {
		w.flush()
	}
}

func (w *writer) flush() {
	w.send(w.buffer)
	w.buffer = w.buffer[:0]
}

func (w *writer) send(frames []byte) {
	if len(frames) > 0 && w.err == nil {
		w.err = w.conn.socket.Write(frames)
	}
}

func (w *writer) event(e *broker.Event) {
	c := w.conn
	switch e.Kind {
	case broker.Delivery, broker.Got:
		w.deliver(e)
	case broker.Reply:
		if w.makeRoom(len(e.Data)); len(e.Data) > cap(w.buffer) {
			w.send(e.Data)
		} else {
			w.buffer = append(w.buffer, e.Data...)
		}
	case broker.Cancelled:
		if c.consumers.remove(e.Session.Number, e.Consumer) && c.HearsCancel {
			w.buffer = wire.Begin(w.buffer, e.Session.Number, wire.BasicCancel).ShortString(e.Consumer.Label).Bit(true).End()
		}
	case broker.Expelled:
		if c.openChannels.claimClose(e.Session) {
			w.buffer = wire.Errorf(wire.PreconditionFailed, "%s", e.Data).AppendClose(w.buffer, e.Session.Number, 0)
		}
	case broker.Blocked:
		if c.HearsBlocked {
			w.buffer = wire.Begin(w.buffer, 0, wire.ConnectionBlocked).ShortString(string(e.Data)).End()
		}
	case broker.Unblocked:
		if c.HearsBlocked {
			w.buffer = wire.Begin(w.buffer, 0, wire.ConnectionUnblocked).End()
		}
	case broker.Browsed, broker.BrowseEnd: // AMQP has no browsing
	}
}

func (w *writer) deliver(e *broker.Event) {
	m, channel := &w.message, e.Session.Number
	if err := e.Decode(m); err != nil {
		w.conn.server.Log.Error("a stored message cannot be read", "id", e.ID, "error", err)
		w.err = cmp.Or[error](w.err, wire.Errorf(wire.InternalError, "message %d cannot be read: %v", e.ID, err))
		return
	}
	if e.Limited {
		m.Properties.Set("x-delivery-count", message.Int(int64(e.Failures)))
	}
	if e.Position != 0 {
		m.Properties.Set(broker.OffsetProperty, message.Int(int64(e.Position)))
	}
	var method wire.Builder
	if e.Kind == broker.Got {
		method = wire.Begin(w.buffer, channel, wire.BasicGetOk)
	} else {
		method = wire.Begin(w.buffer, channel, wire.BasicDeliver).ShortString(e.Consumer.Label)
	}
	route := trail.Route(m)
	method = method.LongLong(e.Tag).Bit(e.Redelivered).ShortString(route.Exchange).ShortString(route.Key)
	if e.Kind == broker.Got {
		method = method.Long(e.Remaining)
	}
	w.buffer = wire.AppendHeader(method.End(), channel, m)
	if min(len(m.Body), w.conn.FrameMax) >= zeroCopySize {
		w.writeInPlace(channel, m.Body)
		return
	}
	for part := range slices.Chunk(m.Body, w.conn.FrameMax-wire.Overhead) {
		w.makeRoom(len(part) + wire.Overhead)
		w.buffer = wire.AppendBody(w.buffer, channel, part)
	}
}

// writeInPlace sends the buffer, and then a body's frames from where the body lies.
func (w *writer) writeInPlace(channel uint16, body []byte) {
	var parts net.Buffers
	from := 0
	for part := range slices.Chunk(body, w.conn.FrameMax-wire.Overhead) {
		w.buffer = wire.AppendBodyStart(w.buffer, channel, len(part))
		parts, from = append(parts, w.buffer[from:], part), len(w.buffer)
		w.buffer = append(w.buffer, wire.BodyEnd)
	}
	if w.err == nil {
		w.err = w.conn.socket.WriteParts(append(parts, w.buffer[from:]))
	}
	w.buffer = w.buffer[:0]
}
