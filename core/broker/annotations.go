package broker

import (
	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/message"
)

// upgrades says since when the journal has had something. annotatedKey holds the last serial that was given out before annotations.
var upgrades = table.Table[string, uint64]{Name: "upgrades", Key: table.Text, Value: table.Uint}

const annotatedKey = "annotations"

func (h *host) loadAnnotated() error {
	after, found, err := upgrades.Get(h.journal, annotatedKey)
	if !found {
		after = h.journal.LastID()
		upgrades.Set(h.journal, annotatedKey, after)
	}
	h.annotatedAfter = after
	return err
}

// inferPassed annotates a queued message that is older than annotations. It has passed
// the steps of where it was sent and of where it died, unless those stopped it. Nothing says
// which of its values they have set, so all count as derived.
func (h *host) inferPassed(in message.Destination, m *message.Message) {
	if m.Serial > h.annotatedAfter || m.Annotations != "" {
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
		if chain := h.config.ChainAt(d); len(chain.Steps) > 0 && !annotation.HasPassed(m, chain.Name) {
			annotation.Change(m, func(n *annotation.Annotations) { n.Passed = append(n.Passed, chain.Name) })
		}
	}
	if m.Annotations != "" || len(h.chainOfSender(m)) > 0 {
		annotation.Change(m, func(n *annotation.Annotations) { n.Derived.All = true })
	}
}
