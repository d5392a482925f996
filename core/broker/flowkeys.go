package broker

import (
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/refusal"
)

// Keys are a flow's durable memory: which items it has taken, a checkpoint, a
// token. They change in a Tx, together with the messages that they stand for. A
// scope, such as a flow's name, keeps one set apart from another. What is read
// may not be on disk until Conn.Sync returns.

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
	return flowKeys(scope).Get(h.journal, key)
}

// Keys returns all the keys of a scope, with their values.
func (s *Session) Keys(scope string) (map[string]string, error) {
	h := s.enter()
	defer s.leave()
	if err := s.readKeys(); err != nil {
		return nil, err
	}
	return flowKeys(scope).Load(h.journal)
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
	return tx.addKey(txKey{scope: scope, key: key, value: value})
}

// Forget removes a key at Commit.
func (tx *Tx) Forget(scope, key string) error {
	return tx.addKey(txKey{scope: scope, key: key, forget: true})
}

func (tx *Tx) addKey(k txKey) error {
	return tx.do(func() error {
		size := len(k.scope) + len(k.key) + len(k.value)
		if size > journal.MaxItemSize {
			return refusal.New(refusal.TooLarge, "a source key and its value have %d bytes, and the limit is %d", size, journal.MaxItemSize)
		}
		if err := tx.session.conn.needInternal(); err != nil {
			return err
		}
		if err := tx.grow(size); err != nil {
			return err
		}
		tx.keys = append(tx.keys, k)
		return nil
	})
}

// flowKeys returns the table of a scope.
func flowKeys(scope string) *table.Table[string, string] {
	return &table.Table[string, string]{Name: "keys/" + scope, Key: table.Text, Value: table.Text}
}
