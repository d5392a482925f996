package peer

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// maxSilence is how long a node may go unheard before its streams are broken. It is
// about as long as the others take to elect its successor.
const maxSilence = 4 * time.Second

// ErrOtherSecret is what dialling a node of another cluster gives.
var ErrOtherSecret = errors.New("has another cluster.secret")

// ErrNotOffered is what dialling gives if the node is up and hangs up. It may also be of a release that lacks the service.
var ErrNotOffered = errors.New("is starting or stopping")

type linkID [16]byte

// A link is a connection on which two nodes do nothing but show that they are
// alive. The streams that one has opened to the other live as long as it does. A
// stream could not tell by itself: it is also silent when its client does not read.
type link struct {
	id    linkID
	alive context.Context
	lose  context.CancelFunc

	opened chan struct{} // closed once a dialled link is up, or err says why not
	err    error

	opening chan struct{} // holds one for each stream that is being dialled
}

func (p *Port) newLink(id linkID) *link {
	l := &link{id: id, opened: make(chan struct{}), opening: make(chan struct{}, maxOpening)}
	l.alive, l.lose = context.WithCancel(p.open)
	return l
}

// A stream is closed when its link is lost.
type stream struct {
	*tls.Conn
	forget  func() bool
	writing sync.Mutex
}

func (l *link) newStream(conn *tls.Conn) net.Conn {
	return &stream{Conn: conn, forget: context.AfterFunc(l.alive, func() { conn.NetConn().Close() })}
}

// recordSize is the most that one TLS record holds.
const recordSize = 16 << 10

func (s *stream) Write(b []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(b) <= recordSize {
		return s.Conn.Write(b)
	}
	socket := s.NetConn().(*bulk)
	socket.startBuffering()
	n, err := s.Conn.Write(b)
	return n, cmp.Or(err, socket.flush())
}

// Close sends no TLS alert, since that could wait for a node that has frozen.
func (s *stream) Close() error {
	s.forget()
	return s.NetConn().Close()
}

// watch returns when the link is lost. It calls remove under the port's lock.
func (p *Port) watch(l *link, conn *tls.Conn, remove func()) {
	defer l.lose()
	heartbeats := l.newStream(conn)
	p.running.Go(func() {
		for {
			select {
			case <-l.alive.Done():
				return
			case <-time.After(p.silenceLimit / 8):
				_, _ = heartbeats.Write([]byte{0}) // the reader finds a broken link
			}
		}
	})
	var limit time.Time
	for heard, err := make([]byte, 64), error(nil); err == nil; _, err = heartbeats.Read(heard) {
		limit = time.Now().Add(p.silenceLimit)
		heartbeats.SetReadDeadline(limit)
	}
	heartbeats.Close()
	p.mu.Lock()
	remove()
	p.mu.Unlock()
	// A node that has hung up may have said more on its streams than has been read yet.
	select {
	case <-p.open.Done():
	case <-time.After(time.Until(limit)):
	}
}

// Dial opens a stream to a service of the node at that address. After an error the
// service has not been called on.
func (p *Port) Dial(ctx context.Context, address, service string) (net.Conn, error) {
	l, err := p.linkTo(ctx, address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	select {
	case l.opening <- struct{}{}:
		defer func() { <-l.opening }()
	case <-ctx.Done():
		return nil, fmt.Errorf("%s does not answer", address)
	}
	conn, err := p.connect(ctx, address, hello{l.id, serviceOf(service)})
	if err != nil {
		return nil, err
	}
	return l.newStream(conn), nil
}

// linkTo makes one attempt for all who ask at the same time.
func (p *Port) linkTo(ctx context.Context, address string) (*link, error) {
	p.mu.Lock()
	if p.open.Err() != nil {
		p.mu.Unlock()
		return nil, net.ErrClosed
	}
	l := p.dialled[address]
	if l == nil {
		l = p.newLink(linkID([]byte(rand.Text())))
		p.dialled[address] = l
		p.running.Go(func() { p.runLink(l, address) })
	}
	p.mu.Unlock()
	select {
	case <-l.opened:
		return l, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *Port) runLink(l *link, address string) {
	remove := func() { delete(p.dialled, address) }
	var conn *tls.Conn
	conn, l.err = p.connect(p.open, address, hello{Link: l.id})
	if l.err == nil {
		close(l.opened)
		p.watch(l, conn, remove)
		return
	}
	p.mu.Lock()
	remove()
	p.mu.Unlock()
	l.lose()
	close(l.opened)
}

func (p *Port) connect(ctx context.Context, address string, h hello) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stopWatching := context.AfterFunc(ctx, func() { raw.Close() })
	conn := tls.Client(&bulk{Conn: raw}, p.tls)
	_, err = raw.Write([]byte{ownMark})
	if err == nil {
		err = binary.Write(conn, binary.BigEndian, h)
	}
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	inTime := stopWatching()
	_, otherSecret := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case !inTime:
		return nil, fmt.Errorf("%s does not answer", address)
	case otherSecret:
		err = fmt.Errorf("%s %w", address, ErrOtherSecret)
	case err != nil:
		err = fmt.Errorf("%s %w: %w", address, ErrNotOffered, err)
	default:
		return conn, nil
	}
	raw.Close()
	return nil, err
}
