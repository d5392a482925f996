package spec

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/gateway/config"
)

// A Diff is changes to a Set that have been decoded and checked.
type Diff struct {
	// Changes are in the order of their places. Beside the edits, they have each flow whose alias has come
	// to mean something else, and each member of a group that changes.
	Changes []Change
	// Accounts counts the users as they will be.
	Accounts AccountCounts
}

// Has reports whether a definition of that kind changes.
func (diff *Diff) Has(kind string) bool {
	return slices.ContainsFunc(diff.Changes, func(c Change) bool { return c.Kind == kind })
}

// A Change makes, replaces or removes one definition. Old or New may be nil, but not both.
type Change struct {
	Place
	Old, New *Definition
}

// Diff decodes run-time definitions, and checks the set as it would be with them. An absent section
// removes a definition. The cost follows the edits and what refers to them, not the size of the set.
//
// The set does not change. The caller sees to it that no edit is for a definition of the file,
// and that each virtual host exists for as long as there is a definition in it.
func (s *Set) Diff(edits map[Place]config.Section) (*Diff, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	check := newChecker(s, make(map[Place]*Definition, len(edits)))
	for p, settings := range edits {
		if settings.Present() {
			d := s.decodeDefinition(p, settings)
			check.changed[p] = d
			check.addFaults(d.At.Err())
		} else if s.byKind[p.Kind][p] != nil {
			check.changed[p] = nil
		}
	}
	decoded := check.err() == nil
	checked := check.checkDefinitions()
	if decoded {
		check.checkHosts(checked)
	}

	check.addMembers()

	diff := &Diff{Accounts: s.accounts}
	for _, p := range slices.SortedFunc(maps.Keys(check.changed), Place.Compare) {
		change := Change{Place: p, Old: s.byKind[p.Kind][p], New: check.changed[p]}
		diff.Changes = append(diff.Changes, change)
		if p.Kind != Users {
			continue
		}
		if change.Old != nil {
			diff.Accounts.add(s.Config, p, change.Old.User.Account, -1)
		}
		if change.New != nil {
			diff.Accounts.add(s.Config, p, change.New.User.Account, 1)
		}
	}
	if err := check.err(); err != nil {
		return nil, err
	}
	if err := s.checkExposure(diff.Accounts); err != nil {
		return nil, err
	}
	return diff, nil
}
