// Package table gives the journal's tables of text a typed form. A package that stores something
// declares a Table, and reads it when its virtual host starts. All functions need the journal's lock.
package table

import (
	"cmp"
	"fmt"

	"github.com/sluicemq/sluice/core/journal"
)

// A Table is a typed view of one of a journal's tables. Its name and its encodings are stored, so they never change.
type Table[K comparable, V any] struct {
	Name  string
	Key   Codec[K]
	Value Codec[V]
}

// Set records the value of a key.
func (t *Table[K, V]) Set(j *journal.Journal, key K, value V) {
	j.Set(t.Name, t.Key.Encode(key), t.Value.Encode(value))
}

// Unset records that a key is gone.
func (t *Table[K, V]) Unset(j *journal.Journal, key K) { j.Unset(t.Name, t.Key.Encode(key)) }

// Has reports whether a key has a value.
func (t *Table[K, V]) Has(j *journal.Journal, key K) bool {
	_, found := j.Get(t.Name, t.Key.Encode(key))
	return found
}

// Get returns the value of a key.
func (t *Table[K, V]) Get(j *journal.Journal, key K) (value V, found bool, err error) {
	text, found := j.Get(t.Name, t.Key.Encode(key))
	if !found {
		return value, false, nil
	}
	value, err = t.Value.Decode(text)
	return value, true, t.damaged(t.Key.Encode(key), err)
}

// Load returns the whole table. A key or a value that does not parse is an error.
func (t *Table[K, V]) Load(j *journal.Journal) (map[K]V, error) {
	all := map[K]V{}
	return all, t.Each(j, func(key K, value V) { all[key] = value })
}

// Each is Load for a table that is too large to copy. It visits the rows in no order.
func (t *Table[K, V]) Each(j *journal.Journal, visit func(K, V)) error {
	for keyText, valueText := range j.All(t.Name) {
		key, badKey := t.Key.Decode(keyText)
		value, badValue := t.Value.Decode(valueText)
		if err := cmp.Or(badKey, badValue); err != nil {
			return t.damaged(keyText, err)
		}
		visit(key, value)
	}
	return nil
}

func (t *Table[K, V]) damaged(key string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the row %.80q of the journal's table %q is damaged: %w", key, t.Name, cause)
}
