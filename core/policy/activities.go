package policy

import (
	"slices"

	"github.com/sluicemq/sluice/core/refusal"
)

// Activities is a set of the things that can be paused. The bits are stored.
type Activities uint8

// Names returns what ParseActivities reads.
func (a Activities) Names() []string {
	names := []string{}
	for i, name := range activityNames {
		if a&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// The activities have WebLogic's meanings.
const (
	// Production is the sending of new messages. A transaction can still commit
	// what it sent before.
	Production Activities = 1 << iota
	// Insertion is any message's becoming visible: a new one, which is refused, and
	// one that falls due, comes back or is committed, which waits.
	Insertion
	// Consumption is delivery.
	Consumption
)

var activityNames = []string{"production", "insertion", "consumption"}

// ParseActivities reads names; an unknown one is Invalid.
func ParseActivities(names ...string) (Activities, error) {
	var set Activities
	for _, name := range names {
		i := slices.Index(activityNames, name)
		if i < 0 {
			return 0, refusal.New(refusal.Invalid, "%.40q cannot be paused; write production, insertion or consumption", name)
		}
		set |= 1 << i
	}
	return set, nil
}

// PausedActivities returns what the settings pause from the start.
func (s Settings) PausedActivities() Activities {
	paused, _ := ParseActivities(s.Paused...) // checked with the configuration
	return paused
}
