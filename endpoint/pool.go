package endpoint

import (
	"context"
	"sync"
)

// A Pool holds the sockets that the flows of one named connection have open. The
// zero value is empty. It is safe for concurrent use.
type Pool struct {
	mu    sync.Mutex
	slots map[string]*slot
}

// A Socket is a logged-in connection that can carry several flows.
type Socket interface {
	// Broken reports whether the socket is of no more use.
	Broken() bool
	Close() error
}

type slot struct {
	turn    chan struct{} // held while dialling, so that flows which start together dial once
	current *lease        // under Pool.mu
}

type lease struct {
	socket Socket
	users  int
}

// Share returns the socket that t's named connection has open for that purpose,
// or else one from dial. The last user's release closes it. A target with no named
// connection gets a socket of its own.
func Share[S Socket](ctx context.Context, t *Target, purpose string, dial func() (S, error)) (socket S, release func(), err error) {
	p := t.Pool
	if p == nil {
		p = new(Pool)
	}
	s := p.slot(purpose + " " + t.User + " " + t.URL.String())
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return socket, nil, ctx.Err()
	}
	l := p.join(s)
	if l == nil {
		socket, err = dial()
		if err != nil {
			return socket, nil, err
		}
		l = &lease{socket: socket, users: 1}
		p.mu.Lock()
		s.current = l
		p.mu.Unlock()
	}
	return l.socket.(S), sync.OnceFunc(func() { p.leave(l) }), nil
}

func (p *Pool) slot(key string) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slots == nil {
		p.slots = map[string]*slot{}
	}
	if p.slots[key] == nil {
		p.slots[key] = &slot{turn: make(chan struct{}, 1)}
	}
	return p.slots[key]
}

func (p *Pool) join(s *slot) *lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := s.current
	if l == nil || l.users == 0 || l.socket.Broken() {
		return nil
	}
	l.users++
	return l
}

func (p *Pool) leave(l *lease) {
	p.mu.Lock()
	l.users--
	last := l.users == 0
	p.mu.Unlock()
	if last {
		_ = l.socket.Close() // each flow has had its own answers
	}
}
