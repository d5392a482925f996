package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/core/internal/flowstate"
	"github.com/sluicemq/sluice/core/refusal"
)

// Package flowstate says what keys are. One that is read may not be on disk until Conn.Sync returns.

func (c *Conn) needInternal() error {
	if !c.options.Internal {
		return refusal.New(refusal.Forbidden, "only the hub's own flows may do that")
	}
	return nil
}

// Key returns the value of one key.
func (s *Session) Key(scope, key string) (value string, found bool, err error) {
	h := s.enter()
	defer s.leave()
	if err := s.readKeys(); err != nil {
		return "", false, err
	}
	return flowstate.Keys(scope).Get(h.journal, key)
}

// Keys returns all the keys of a scope, with their values.
func (s *Session) Keys(scope string) (map[string]string, error) {
	h := s.enter()
	defer s.leave()
	if err := s.readKeys(); err != nil {
		return nil, err
	}
	return flowstate.Keys(scope).Load(h.journal)
}

func (s *Session) readKeys() error {
	s.conn.await(s.conn.host.journal.Tail())
	if err := s.ended(); err != nil {
		return err
	}
	return s.conn.needInternal()
}

// Remember sets a key at Commit. Key and value may total 512 KiB.
func (tx *Tx) Remember(scope, key, value string) error {
	return tx.addKey(flowstate.Change{Scope: scope, Key: key, Value: value})
}

// Forget removes a key at Commit.
func (tx *Tx) Forget(scope, key string) error {
	return tx.addKey(flowstate.Change{Scope: scope, Key: key, Forget: true})
}

func (tx *Tx) addKey(k flowstate.Change) error {
	return tx.do(func() error {
		if err := cmp.Or(k.Validate(), tx.session.conn.needInternal()); err != nil {
			return err
		}
		if err := tx.grow(k.Size() + txOverhead); err != nil {
			return err
		}
		tx.keys = append(tx.keys, k)
		return nil
	})
}

// NameFlows says what the flows are called now, by their IDs, so that the dead letter of one
// that has been renamed since finds its steps.
func (s *Session) NameFlows(names map[string]string) error {
	h := s.enter()
	defer s.leave()
	if err := s.readKeys(); err != nil {
		return err
	}
	h.flows.SetNames(names)
	return nil
}
