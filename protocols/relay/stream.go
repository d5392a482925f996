package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"

	"github.com/sluicemq/sluice/protocols/internal/socket"
)

// A stream carries pieces, each behind its length in four bytes. The serving node
// writes only whole frames, so a client that is given only whole pieces can always
// be sent a goodbye. In place of a length may stand a mark, which is the last thing sent.
const (
	// endMark says that the client, or the serving node, has finished.
	endMark = math.MaxUint32 - iota
	// stopMark says that the node which the client dialled is stopping.
	stopMark
)

// writers make one write of a length and a listener's whole buffer.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 4+socket.BufferSize) }}

// A stream may have one reader and one writer at a time.
type stream struct {
	net.Conn
	head     [4]byte
	headRead int
	left     int   // of the current piece
	ended    error // io.EOF or socket.ErrInterrupted, after a mark
}

// advance waits for the start of a piece. It may be called again after a time-out.
func (s *stream) advance() error {
	if s.ended != nil {
		return io.EOF
	}
	n, err := io.ReadFull(s.Conn, s.head[s.headRead:])
	if s.headRead = (s.headRead + n) % len(s.head); err != nil {
		return broken(err)
	}
	switch length := binary.BigEndian.Uint32(s.head[:]); length {
	case endMark:
		s.ended = io.EOF
	case stopMark:
		s.ended = socket.ErrInterrupted
	default:
		s.left = int(length)
	}
	return s.ended
}

// broken keeps io.EOF for a stream that was ended on purpose.
func broken(err error) error {
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return io.ErrUnexpectedEOF
}

// Read takes as much of a piece as fits, so that what arrived at the other node
// together is also handled together.
func (s *stream) Read(b []byte) (int, error) {
	for s.left == 0 {
		if err := s.advance(); err != nil {
			return 0, err
		}
	}
	n, err := io.ReadFull(s.Conn, b[:min(len(b), s.left)])
	if s.left -= n; n > 0 {
		return n, nil
	}
	return 0, broken(err)
}

// rest reads the piece that advance has found, into b if that has room.
func (s *stream) rest(b []byte) ([]byte, error) {
	if s.left > cap(b) {
		b = make([]byte, s.left)
	}
	b, s.left = b[:s.left], 0
	_, err := io.ReadFull(s.Conn, b)
	return b, broken(err)
}

func (s *stream) next() ([]byte, error) {
	if err := s.advance(); err != nil {
		return nil, err
	}
	return s.rest(nil)
}

// Write sends one piece.
func (s *stream) Write(b []byte) (int, error) {
	if err := s.send(uint32(len(b)), b); err != nil {
		return 0, err
	}
	return len(b), nil
}

// WriteParts sends one piece.
func (s *stream) WriteParts(parts net.Buffers) error {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	return s.send(uint32(length), parts...)
}

// CloseWrite sends endMark.
func (s *stream) CloseWrite() error { return s.send(endMark) }

func (s *stream) send(head uint32, parts ...[]byte) error {
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	defer w.Reset(nil)
	w.Reset(s.Conn)
	w.Write(binary.BigEndian.AppendUint32(w.AvailableBuffer(), head))
	for _, part := range parts {
		w.Write(part)
	}
	return w.Flush()
}
