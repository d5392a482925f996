// Package wire is the AMQP 0-9-1 codec of the listener: frames, method
// arguments, field tables as RabbitMQ's errata define them, and content headers.
// It is not API, and knows no broker and no connection state.
package wire

import "encoding/binary"

// ProtocolHeader opens a connection, and answers a client that opens with anything else.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// Heartbeat is the whole heartbeat frame.
const Heartbeat = "\x08\x00\x00\x00\x00\x00\x00\xce"

// Frame sizes include the Overhead around the payload.
const (
	MinFrameSize = 4096
	MaxFrameSize = 128 << 10
	HeadSize     = 7
	Overhead     = HeadSize + 1

	frameEnd = 0xce
)

// FrameType says what a frame's payload is.
type FrameType uint8

// The frame types of section 4.2.3.
const (
	MethodFrame    FrameType = 1
	HeaderFrame    FrameType = 2
	BodyFrame      FrameType = 3
	HeartbeatFrame FrameType = 8
)

func (t FrameType) String() string {
	return map[FrameType]string{MethodFrame: "method", HeaderFrame: "content header", BodyFrame: "content body", HeartbeatFrame: "heartbeat"}[t]
}

// A Frame's payload lies in the buffer that it was cut from.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// Cut returns the frame that data starts with, and its size. A size over
// len(data) means that there is no payload until so many bytes have arrived. The
// type, and the size against frameMax, are checked as soon as the head is there.
func Cut(data []byte, frameMax int) (frame Frame, size int, err *Error) {
	if len(data) < HeadSize {
		return Frame{}, HeadSize, nil
	}
	kind, length := FrameType(data[0]), int64(binary.BigEndian.Uint32(data[3:]))
	if (kind < MethodFrame || kind > BodyFrame) && kind != HeartbeatFrame {
		return Frame{}, 0, Errorf(FrameError, "unknown frame type %d", kind)
	}
	// Some clients fill the payload alone up to frame-max, and RabbitMQ lets them.
	if length > int64(frameMax) {
		return Frame{}, 0, Errorf(FrameError, "a frame of %d bytes is over the frame-max of %d", length+Overhead, frameMax)
	}
	end := HeadSize + int(length)
	frame = Frame{Type: kind, Channel: binary.BigEndian.Uint16(data[1:])}
	if len(data) <= end {
		return frame, end + 1, nil
	}
	if err := CheckEnd(data[end]); err != nil {
		return Frame{}, 0, err
	}
	frame.Payload = data[HeadSize:end:end]
	return frame, end + 1, nil
}

// AckSize is the size of a basic.ack frame.
const AckSize = Overhead + 4 + 8 + 1

// StartsWithAck reports whether data starts with a whole basic.ack of just that tag.
func StartsWithAck(data []byte, channel uint16, tag uint64) bool {
	be := binary.BigEndian
	return len(data) >= AckSize && FrameType(data[0]) == MethodFrame && be.Uint16(data[1:]) == channel && be.Uint32(data[3:]) == AckSize-Overhead &&
		Method(be.Uint32(data[7:])) == BasicAck && be.Uint64(data[11:]) == tag && data[19] == 0 && data[20] == frameEnd
}

// CheckEnd checks the byte that follows a payload.
func CheckEnd(b byte) *Error {
	if b != frameEnd {
		return Errorf(FrameError, "a frame ends in 0x%02x and not in the frame-end octet 0xce", b)
	}
	return nil
}

// AppendBody appends one body frame.
func AppendBody(b []byte, channel uint16, part []byte) []byte {
	w := begin(b, BodyFrame, channel)
	w.b = append(w.b, part...)
	return w.End()
}

// BodyEnd follows the payload of a frame that AppendBodyStart has begun.
const BodyEnd = frameEnd

// AppendBodyStart appends what comes before a body frame's payload, for a caller that will not copy that.
func AppendBodyStart(b []byte, channel uint16, size int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(append(b, byte(BodyFrame)), channel), uint32(size))
}
