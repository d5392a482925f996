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

// A stream carries chunks, each behind its length in four bytes. The serving node puts only whole
// frames in a chunk, so a client that is given only whole chunks can always be sent a close frame.
// A marker in place of a length ends the stream.
const (
	// endMarker says that the client, or the serving node, has finished.
	endMarker = math.MaxUint32 - iota
	// stopMarker says that the node which the client dialled is stopping.
	stopMarker
)

// writers make one write of a length and a listener's whole buffer.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 4+socket.BufferSize) }}

// A stream may have one reader and one writer at a time.
type stream struct {
	net.Conn
	prefix     [4]byte
	prefixRead int
	remaining  int   // of the current chunk
	ended      error // io.EOF or socket.ErrInterrupted, after a marker
}

// readLength waits for the start of a chunk. It may be called again after a time-out.
func (s *stream) readLength() error {
	if s.ended != nil {
		return io.EOF
	}
	n, err := io.ReadFull(s.Conn, s.prefix[s.prefixRead:])
	s.prefixRead = (s.prefixRead + n) % len(s.prefix)
	if err != nil {
		return asUnexpectedEOF(err)
	}
	switch length := binary.BigEndian.Uint32(s.prefix[:]); length {
	case endMarker:
		s.ended = io.EOF
	case stopMarker:
		s.ended = socket.ErrInterrupted
	default:
		s.remaining = int(length)
	}
	return s.ended
}

// asUnexpectedEOF turns any failure but a time-out into io.ErrUnexpectedEOF, so that io.EOF always means endMarker.
func asUnexpectedEOF(err error) error {
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return io.ErrUnexpectedEOF
}

// Read takes as much of a chunk as fits, so that what arrived at the other node
// together is also handled together.
func (s *stream) Read(b []byte) (int, error) {
	for s.remaining == 0 {
		if err := s.readLength(); err != nil {
			return 0, err
		}
	}
	n, err := io.ReadFull(s.Conn, b[:min(len(b), s.remaining)])
	s.remaining -= n
	if n > 0 {
		return n, nil
	}
	return 0, asUnexpectedEOF(err)
}

// readRest reads the chunk whose length readLength has read, into b if that has room.
func (s *stream) readRest(b []byte) ([]byte, error) {
	if s.remaining > cap(b) {
		b = make([]byte, s.remaining)
	}
	b, s.remaining = b[:s.remaining], 0
	_, err := io.ReadFull(s.Conn, b)
	return b, asUnexpectedEOF(err)
}

func (s *stream) readChunk() ([]byte, error) {
	if err := s.readLength(); err != nil {
		return nil, err
	}
	return s.readRest(nil)
}

// Write sends one chunk.
func (s *stream) Write(b []byte) (int, error) {
	if err := s.send(uint32(len(b)), b); err != nil {
		return 0, err
	}
	return len(b), nil
}

// WriteParts sends one chunk.
func (s *stream) WriteParts(parts net.Buffers) error {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	return s.send(uint32(length), parts...)
}

// CloseWrite sends endMarker.
func (s *stream) CloseWrite() error { return s.send(endMarker) }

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
