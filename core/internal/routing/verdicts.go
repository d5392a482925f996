package routing

import (
	"maps"

	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
)

// A verdict is what a subscription's selector makes of a message.
type verdict uint8

const (
	unwanted verdict = iota
	wanted
	undecided
)

// Verdicts are those of costly selectors on one message.
type Verdicts map[*selector.Selector]verdict

func decide(filter *selector.Selector, subject *selector.Subject) verdict {
	switch matches, err := filter.Decide(subject); {
	case err != nil:
		return undecided
	case matches:
		return wanted
	}
	return unwanted
}

// With returns v and the verdicts of more selectors on m. It is slow, and needs no lock.
func (v Verdicts) With(filters []*selector.Selector, m *message.Message, keys encryption.Keyring) Verdicts {
	found, plain := Verdicts{}, *m
	maps.Copy(found, v)
	var illegible error
	if m.Seal != "" {
		_, illegible = keys.Open(&plain, false)
	}
	for _, filter := range filters {
		found[filter] = undecided
		if illegible == nil {
			found[filter] = decide(filter, &selector.Subject{Message: &plain, ID: m.Serial, Deliveries: 1})
		}
	}
	return found
}
