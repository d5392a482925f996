// Package store owns the data folder and the embedded NATS server that keeps
// each virtual host's journal in it, as one JetStream stream. It locks the
// folder, refuses one that has lost confirmed records, and knows nothing of
// what a record holds. It is not API.
package store

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/core/journal"
)

var errClosed = errors.New("the journal is closed")

// Store is an open data folder. It is safe for concurrent use.
type Store struct {
	*Folder
	log *slog.Logger

	mu     sync.Mutex
	engine *engine // nil between a failure and the next successful start
	hosts  map[string]*host
	closed bool
}

// host is a virtual host that has a stream. It outlasts restarts of the engine.
type host struct {
	name   string
	stream string
	mark   *mark
	open   *hostLog // guarded by Store.mu
}

// Open locks and checks the data folder, creating it if need be.
func Open(dir string, log *slog.Logger) (*Store, error) {
	f, err := openFolder(dir, "")
	if err != nil {
		return nil, err
	}
	s := &Store{Folder: f, log: log, hosts: map[string]*host{}}
	if err = s.start(false); err == nil {
		err = s.folder.forgetRestored()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Log opens the log of a virtual host, which is empty the first time. An
// earlier log of the same host is closed, so a stream never has two writers.
func (s *Store) Log(vhost string) (journal.Log, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.hosts[vhost]
	if h != nil && h.open != nil {
		h.open.shut()
	}
	e, err := s.runningLocked()
	if err != nil {
		return nil, err
	}
	if h = s.hosts[vhost]; h == nil {
		if h, err = s.create(e, vhost, 1); err != nil {
			return nil, fmt.Errorf("create the journal of virtual host %q in %s: %w", vhost, s.folder, err)
		}
	}
	h.open = &hostLog{store: s, host: h}
	return h.open, nil
}

// create makes the stream durable before its mark, which from then on vouches for it.
func (s *Store) create(e *engine, vhost string, first uint64) (*host, error) {
	stream := streamName(vhost)
	err := e.createStream(stream, vhost, first)
	if err == nil {
		err = s.folder.syncUp(s.folder.blocks(stream))
	}
	if err != nil {
		return nil, err
	}
	return s.adopt(vhost, position{confirmed: first - 1, floor: first})
}

func (s *Store) adopt(vhost string, at position) (*host, error) {
	stream := streamName(vhost)
	m, err := createMark(s.folder.mark(stream), vhost, at, s.log)
	if err != nil {
		return nil, err
	}
	h := &host{name: vhost, stream: stream, mark: m}
	s.hosts[vhost] = h
	return h, nil
}

// running returns a working engine, replacing one that has failed.
func (s *Store) running() (*engine, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runningLocked()
}

func (s *Store) runningLocked() (*engine, error) {
	if s.closed {
		return nil, errClosed
	}
	if s.engine != nil && s.engine.failure() != nil {
		s.log.Warn("restarting storage", "cause", s.engine.failure())
		s.engine.stop()
		s.engine = nil
	}
	if s.engine == nil {
		if err := s.start(true); err != nil {
			return nil, err
		}
	}
	return s.engine, nil
}

// Hosts lists, in order, the virtual hosts that have a stream.
func (s *Store) Hosts() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.hosts))
}

// Close closes every log, stops the server and unlocks the folder.
func (s *Store) Close() error { return errors.Join(s.shut(), s.lock.Unlock()) }

func (s *Store) shut() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	for _, h := range s.hosts {
		if h.open != nil {
			h.open.shut()
		}
	}
	clean := s.engine != nil && s.engine.failure() == nil
	if s.engine != nil {
		s.engine.stop()
	}
	var errs []error
	for _, h := range s.hosts {
		if clean {
			errs = append(errs, s.seal(h))
		}
		errs = append(errs, h.mark.close())
	}
	return errors.Join(errs...)
}
