// Package upgrade fills in what the first release did not note in the messages that it stored.
// All of it needs the virtual host's lock.
package upgrade

import (
	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/flowstate"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
)

// An Upgrade knows which of a virtual host's messages and queues are older than annotations.
type Upgrade struct {
	Flows flowstate.State
	// annotatedAfter is the last id that was given out before annotations.
	annotatedAfter uint64
}

// Predates reports whether an id or a serial was given out before annotations.
func (u *Upgrade) Predates(id uint64) bool { return id <= u.annotatedAfter }

// upgrades says since when the journal has had something. annotatedKey holds the last serial that was given out before annotations.
var upgrades = table.Table[string, uint64]{Name: "upgrades", Key: table.Text, Value: table.Uint}

const annotatedKey = "annotations"

// Load reads since when the journal has had annotations. If it has had none, that is from now on.
func (u *Upgrade) Load(j *journal.Journal) error {
	after, found, err := upgrades.Get(j, annotatedKey)
	if !found {
		after = j.LastID()
		upgrades.Set(j, annotatedKey, after)
	}
	u.annotatedAfter = after
	return err
}

// InferPassedSteps annotates a queued message that is older than annotations. It has passed
// the steps of where it was sent and of where it died, unless those stopped it. Nothing says
// which of its values they have set, so all count as derived.
func (u *Upgrade) InferPassedSteps(in message.Destination, m *message.Message) {
	if !u.Predates(m.Serial) || m.Annotations != "" {
		return
	}
	_, dead := m.Properties.Get(message.DeadReasonProperty)
	_, stopped := m.Properties.Get(rewrite.DeadStep)
	visited := []message.Destination{m.Destination, in}
	switch {
	case stopped:
		return
	case dead:
		visited = []message.Destination{rewrite.DiedAt(m)}
		deaths, _ := m.Properties.Get(rewrite.XDeath)
		for _, death := range deaths.Array() {
			visited = append(visited, message.Queue(rewrite.FieldText(death, "queue")))
		}
	}
	for _, d := range visited {
		if chain := u.Flows.Config.ChainAt(d); len(chain.Steps) > 0 && !annotation.HasPassed(m, chain.Name) {
			annotation.Change(m, func(n *annotation.Annotations) { n.Passed = append(n.Passed, chain.Name) })
		}
	}
	if m.Annotations != "" || len(u.Flows.ChainOfSender(m)) > 0 {
		annotation.Change(m, func(n *annotation.Annotations) { n.Derived.All = true })
	}
}
