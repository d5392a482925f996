package stomp

import (
	"fmt"
	"net"
	"strings"
	"unsafe"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
	"github.com/sluicemq/sluice/protocols/internal/socket"
)

// largeBody is the size above which a body is written from where it lies. Twice
// that is left free in the buffer, so that a frame seldom makes it grow.
const largeBody = 16 << 10

// A format is how one client's frames are written.
type format struct {
	wire.Version
	newline bool
}

// end ends a frame that has no body.
func (f format) end(b []byte) []byte { return f.endBody(append(b, '\n')) }

func (f format) endBody(b []byte) []byte {
	if f.newline {
		return append(b, 0, '\n')
	}
	return append(b, 0)
}

func (f format) errorFrame(text string, more ...wire.Header) []byte {
	b := f.AppendHeader(wire.AppendCommand(nil, wire.Error), "message", text)
	for _, h := range more {
		b = f.AppendHeader(b, h.Name, h.Value)
	}
	b = wire.AppendLength(f.AppendHeader(b, "content-type", "text/plain"), len(text))
	return f.endBody(append(b, text...))
}

// A writer turns a connection's outbox into frames.
type writer struct {
	*connection
	out     []byte
	decoded message.Message
	scratch []byte
}

func (w *writer) writeAll(events []broker.Event) error {
	buffer := socket.GetBuffer()
	defer func() {
		socket.PutBuffer(buffer)
		w.out, w.decoded = nil, message.Message{Properties: emptied(w.decoded.Properties)}
	}()
	w.out = buffer
	for i := range events {
		if err := w.appendEvent(&events[i]); err != nil {
			return err
		}
		if len(w.out) > socket.BufferSize-2*largeBody || len(w.out) > 0 && i == len(events)-1 {
			if err := w.socket.Write(w.out); err != nil {
				return err
			}
			w.out = buffer
		}
	}
	return nil
}

func (w *writer) appendEvent(e *broker.Event) error {
	switch e.Kind {
	case broker.Reply:
		w.out = append(w.out, e.Data...)
	case broker.Delivery, broker.Browsed:
		return w.appendMessage(e)
	case broker.BrowseEnd:
		w.appendDeliveryHeaders(e, e.Consumer.Queue())
		w.out = w.format.endBody(wire.AppendLength(w.format.AppendHeader(w.out, "browser", "end"), 0))
	case broker.Cancelled:
		// STOMP has no way to end one subscription alone.
		w.fail(fmt.Sprintf("the subscription was cancelled: %s", e.Data), wire.Header{Name: "subscription", Value: e.Consumer.Label})
	case broker.Got, broker.Blocked, broker.Unblocked: // A refused send has had its ERROR.
	}
	return nil
}

// fail ends the connection from the writer's side.
func (w *writer) fail(reason string, more ...wire.Header) {
	w.server.Log.Warn("connection closed", "protocol", "stomp", "client", w.client.addr, "error", reason)
	w.core.CloseWith(w.format.errorFrame(reason, more...))
	w.socket.Interrupt()
}

func (w *writer) appendMessage(e *broker.Event) error {
	m := &w.decoded
	if err := e.Decode(m); err != nil {
		w.fail(fmt.Sprintf("message %d cannot be read: %v", e.ID, err))
		return nil
	}
	if mark, _ := m.Properties.Get("browser"); e.Kind == broker.Browsed && mark.String() == "end" {
		m.Properties.Delete("browser")
	}
	if e.Position != 0 {
		m.Properties.Set(broker.OffsetProperty, message.Int(int64(e.Position)))
	}
	if queue := e.Consumer.Queue(); m.Destination.IsTopic() && queue.IsQueue() && broker.HasVirtualTopic(queue.Key) {
		// ActiveMQ's programs take it for a message that was sent to the queue.
		w.appendDeliveryHeaders(e, queue)
		m.Properties.Set("original-destination", message.String(m.Destination.String()))
	} else {
		w.appendDeliveryHeaders(e, m.Destination)
	}
	b := w.format.AppendMessage(w.out, m)
	b = w.format.AppendHeader(b, wire.SenderHeader, m.Sender)
	// ActiveMQ stamps every message, and its programs count on that.
	if _, stated := m.Properties.Get("timestamp"); !stated && m.Timestamp.IsZero() {
		b = wire.AppendNumber(b, "timestamp", m.Received.UnixMilli())
	}
	b = wire.AppendLength(b, len(m.Body))
	if len(m.Body) <= largeBody || w.client.webSocket {
		w.out = w.format.endBody(append(b, m.Body...))
		return nil
	}
	w.out = b[:0]
	return w.socket.WriteParts(net.Buffers{b, m.Body, w.format.endBody(b[len(b):])})
}

// appendDeliveryHeaders starts a MESSAGE with the headers that belong to this delivery.
func (w *writer) appendDeliveryHeaders(e *broker.Event, sentTo message.Destination) {
	b := wire.AppendCommand(w.out, wire.Message)
	if e.Consumer.Label != "" {
		b = w.format.AppendHeader(b, "subscription", e.Consumer.Label)
	}
	b = w.format.AppendHeader(b, "destination", w.nameOf(sentTo))
	b = wire.AppendNumber(b, "message-id", int64(e.ID))
	b = wire.AppendNumber(b, "ack", int64(e.ID))
	if e.Redelivered {
		b = w.format.AppendHeader(b, "redelivered", "true")
		b = wire.AppendNumber(b, "JMSXDeliveryCount", max(int64(e.Failures), 1)+1)
	}
	w.out = b
}

// nameOf returns the client's name for a destination. It is good until the next call.
func (w *writer) nameOf(d message.Destination) string {
	if strings.HasPrefix(d.Key, message.ReservedPrefix) {
		if name, ok := w.clientNames.Load(d); ok {
			return name.(string)
		}
	}
	w.scratch = d.Append(w.scratch[:0])
	return unsafe.String(unsafe.SliceData(w.scratch), len(w.scratch))
}
