package bridges

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/endpoint"
)

const (
	// chunkSize is how much is read at once, and how much must be written within the
	// timeout for a transfer to count as moving.
	chunkSize = 64 << 10
	// maxUnsent bounds what waits while a write is under way.
	maxUnsent = 256 << 10
	// CloseTimeout is how long a far broker gets to answer a request to close.
	CloseTimeout = 3 * time.Second
)

// A Socket is a connection to a far broker. What is written while one system
// call is under way goes out in the next, so a library that flushes after every
// message still sends batches. It owns its deadlines, and ignores a library's.
type Socket struct {
	net.Conn
	tcp         net.Conn
	in          *bufio.Reader
	timeout     time.Duration
	readTimeout atomic.Int64

	mu      sync.Mutex
	changed sync.Cond
	unsent  []byte
	err     error // the first cause of the socket's end
	sent    chan struct{}
}

// Dial connects to a target, on port unless its URL names one. It refuses to if
// the target's password would have to go in clear.
func Dial(ctx context.Context, t *endpoint.Target, port string, secure bool) (*Socket, error) {
	if !secure && t.Password != "" {
		if err := t.AllowCleartext(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	dialled, err := t.Dial(ctx, t.Address(port))
	if err != nil {
		return nil, err
	}
	// endpoint.Conn would extend its deadline for our own heartbeats, so the bare connection is used.
	s := &Socket{Conn: dialled.Conn, tcp: dialled.Conn, timeout: t.Timeout, sent: make(chan struct{})}
	if secure {
		s.Conn, err = t.Handshake(ctx, s.tcp)
		if err != nil {
			return nil, err
		}
	}
	s.in, s.changed.L = bufio.NewReaderSize(s.Conn, chunkSize), &s.mu
	s.SetReadTimeout(t.Timeout)
	go s.send()
	return s, nil
}

// Heartbeat returns a heartbeat period of which three fit in the target's timeout.
func Heartbeat(t *endpoint.Target) time.Duration {
	return max((t.Timeout / 3).Truncate(time.Second), time.Second)
}

// SetReadTimeout says how long later reads may wait; zero is for ever. At first it
// is the target's timeout.
func (s *Socket) SetReadTimeout(d time.Duration) { s.readTimeout.Store(int64(d)) }

func (s *Socket) Read(p []byte) (int, error) {
	silence := time.Duration(s.readTimeout.Load())
	if s.in.Buffered() == 0 {
		var deadline time.Time
		if silence > 0 {
			deadline = time.Now().Add(silence)
		}
		s.Conn.SetReadDeadline(deadline)
	}
	n, err := s.in.Read(p)
	if err == nil {
		return n, nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = SafeErrorf("the far broker has been silent for %v", silence)
	} else {
		err = fmt.Errorf("the connection was lost: %w", err)
	}
	s.Abort(err)
	return n, s.Err()
}

// Write returns once p is on its way. A failure shows in later calls.
func (s *Socket) Write(p []byte) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for written < len(p) && s.err == nil {
		if n := min(len(p)-written, maxUnsent-len(s.unsent)); n > 0 {
			s.unsent = append(s.unsent, p[written:written+n]...)
			written += n
			s.changed.Broadcast()
		} else {
			s.changed.Wait()
		}
	}
	return written, s.err
}

func (s *Socket) send() {
	defer close(s.sent)
	for batch := s.take(nil); len(batch) > 0; batch = s.take(batch) {
		for rest := batch; len(rest) > 0; {
			s.Conn.SetWriteDeadline(time.Now().Add(s.timeout))
			n, err := s.Conn.Write(rest[:min(len(rest), chunkSize)])
			if err != nil {
				// The reader may yet find the far broker's reason for hanging up.
				s.end(fmt.Errorf("the connection was lost: %w", err))
				if errors.Is(err, os.ErrDeadlineExceeded) {
					_ = s.tcp.Close()
				}
				return
			}
			rest = rest[n:]
		}
	}
}

// take swaps the buffers. It returns nothing only when the socket has ended.
func (s *Socket) take(spare []byte) (batch []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unsent) == 0 && s.err == nil {
		s.changed.Wait()
	}
	batch, s.unsent = s.unsent, spare[:0]
	s.changed.Broadcast()
	return batch
}

func (s *Socket) end(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = cause
	}
	s.changed.Broadcast()
}

// Err returns why the socket has ended, or nil.
func (s *Socket) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Abort ends the socket at once, and with it whatever waits on it.
func (s *Socket) Abort(cause error) {
	s.end(cause)
	_ = s.tcp.Close()
}

// AbortOnCancel aborts the socket if ctx ends before the returned function is called.
func (s *Socket) AbortOnCancel(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { s.Abort(context.Cause(ctx)) })
}

// WithTimeout aborts the socket if do, which waits on it, takes longer than d.
func (s *Socket) WithTimeout(d time.Duration, do func() error) error {
	defer time.AfterFunc(d, func() { s.Abort(SafeErrorf("the far broker gave no answer for %v", d)) }).Stop()
	return do()
}

// Close sends what has been written, if that is quick.
func (s *Socket) Close() error {
	s.end(net.ErrClosed)
	return s.WithTimeout(CloseTimeout, func() error {
		<-s.sent
		return s.Conn.Close()
	})
}

// SetDeadline does nothing.
func (s *Socket) SetDeadline(time.Time) error { return nil }

// SetReadDeadline does nothing.
func (s *Socket) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does nothing.
func (s *Socket) SetWriteDeadline(time.Time) error { return nil }
