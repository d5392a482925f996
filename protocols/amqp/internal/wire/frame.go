// Package wire is the AMQP 0-9-1 codec of the listener: frames, method
// arguments, field tables as RabbitMQ's errata define them, and content headers.
// It is not API, and knows no broker and no connection state.
package wire

import (
	"encoding/binary"
	"io"
	"sync"
)

// Greeting opens a connection, and answers a client that opens with anything else.
const Greeting = "AMQP\x00\x00\x09\x01"

// Heartbeat is the whole heartbeat frame.
const Heartbeat = "\x08\x00\x00\x00\x00\x00\x00\xce"

// Frame sizes include the Overhead around the payload.
const (
	MinFrameSize = 4096
	MaxFrameSize = 128 << 10
	Overhead     = headSize + 1

	headSize = 7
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

// A Frame's payload lies in the Reader's buffer, until the next Fill or Shrink.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

const (
	smallBuffer = 2 << 10
	largeBuffer = 2 * MaxFrameSize
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// A Reader splits a stream into frames without copying them. It blocks only in
// Fill, so its user knows when a burst has ended. It has a small buffer of its
// own, and borrows a large one once that fills up.
type Reader struct {
	// Limit is the largest frame allowed, at most MaxFrameSize.
	Limit int

	data  []byte // read but not yet returned; its capacity runs to the buffer's end
	large *[largeBuffer]byte
	small [smallBuffer]byte
	busy  bool // the last read filled the buffer
}

// Next returns the next frame, or false if that needs another Fill. A frame's
// type and size are checked as soon as its head has arrived.
func (r *Reader) Next() (Frame, bool, *Error) {
	if len(r.data) < headSize {
		return Frame{}, false, nil
	}
	kind, size := FrameType(r.data[0]), binary.BigEndian.Uint32(r.data[3:])
	if (kind < MethodFrame || kind > BodyFrame) && kind != HeartbeatFrame {
		return Frame{}, false, Errorf(FrameError, "unknown frame type %d", kind)
	}
	// Some clients fill a payload up to frame-max, and RabbitMQ lets them.
	if int64(size) > int64(r.Limit) {
		return Frame{}, false, Errorf(FrameError, "a frame of %d bytes is over the frame-max of %d", int64(size)+Overhead, r.Limit)
	}
	end := headSize + int(size)
	if len(r.data) <= end {
		return Frame{}, false, nil
	}
	if r.data[end] != frameEnd {
		return Frame{}, false, Errorf(FrameError, "a frame ends in 0x%02x and not in the frame-end octet 0xce", r.data[end])
	}
	frame := Frame{kind, binary.BigEndian.Uint16(r.data[1:]), r.data[headSize:end:end]}
	r.data = r.data[end+1:]
	return frame, true, nil
}

// Fill reads from source once. Call it only after Next has returned false.
func (r *Reader) Fill(source io.Reader) error {
	if r.busy && r.large == nil {
		r.large, _ = largeBuffers.Get().(*[largeBuffer]byte)
	}
	buffer := r.small[:]
	if r.large != nil {
		buffer = r.large[:]
	}
	kept := len(r.data)
	if cap(r.data) != len(buffer) { // not yet at the start of this buffer
		copy(buffer, r.data)
	}
	n, err := source.Read(buffer[kept:])
	r.data, r.busy = buffer[:kept+n], kept+n == len(buffer)
	if n > 0 {
		return nil // a lasting error comes again, after these bytes are used
	}
	return err
}

// Grown reports whether the Reader holds a large buffer.
func (r *Reader) Grown() bool { return r.large != nil }

// Shrink gives the large buffer back, unless part of a large frame is in it.
func (r *Reader) Shrink() {
	if r.large != nil && len(r.data) < smallBuffer {
		r.data, r.busy = r.small[:copy(r.small[:], r.data)], false
		largeBuffers.Put(r.large)
		r.large = nil
	}
}

// AppendBody appends one body frame.
func AppendBody(b []byte, channel uint16, part []byte) []byte {
	w := begin(b, BodyFrame, channel)
	w.b = append(w.b, part...)
	return w.End()
}
