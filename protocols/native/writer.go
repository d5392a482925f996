package native

import (
	"net"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/native"
	"github.com/sluicemq/sluice/protocols/internal/socket"
)

// largeMessage is the size above which a message is written from where it lies.
// Twice that is left free in the buffer, so that a frame seldom makes it grow.
const largeMessage = 16 << 10

// writeAll seldom encodes a message: the journal's form is the wire's.
func (c *connection) writeAll(events []broker.Event) (err error) {
	buffer := socket.GetBuffer()
	defer socket.PutBuffer(buffer)
	out := buffer
	var scratch message.Message
	for i := 0; i < len(events) && err == nil; i++ {
		switch e := &events[i]; e.Kind {
		case broker.Reply:
			out = append(out, e.Data...)
		case broker.Delivery, broker.Got, broker.Browsed:
			f := wire.Frame{
				Type: wire.Deliver, Flags: wire.Redelivered.If(e.Redelivered) | wire.Positioned.If(e.Position != 0), Subscription: subscriptionOf(e.Consumer),
				Tag: e.Tag, ID: e.ID, Count: uint64(e.Failures), Position: e.Position,
			}
			head, rest := e.Binary(&scratch)
			size := len(head) + len(rest)
			if out = f.Append(out, size); size <= largeMessage {
				out = append(append(out, head...), rest...)
			} else {
				err, out = c.socket.WriteParts(net.Buffers{out, head, rest}), buffer
			}
		case broker.BrowseEnd:
			out = (&wire.Frame{Type: wire.Ended, Subscription: subscriptionOf(e.Consumer)}).Append(out, 0)
		case broker.Cancelled:
			out = (&wire.Frame{Type: wire.Ended, Subscription: subscriptionOf(e.Consumer), Code: wire.NotFound, Text: string(e.Data)}).Append(out, 0)
		case broker.Blocked, broker.Unblocked: // A refused send has had its answer.
		}
		if len(out) > socket.BufferSize-2*largeMessage || len(out) > 0 && i == len(events)-1 {
			err, out = c.socket.Write(out), buffer
		}
	}
	return err
}
