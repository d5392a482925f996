package provenance

import (
	"testing"

	"github.com/sluicemq/sluice/core/message"
)

func TestOnlyTheLinkFromTheLastStopCarriesATrail(t *testing.T) {
	for link, kept := range map[string]bool{LinkName("B", "out"): true, LinkName("A", "out"): false, LinkName("BB", "out"): false, "worker": false, "": false} {
		sent := message.Properties{{Name: Property, Value: message.Text("A:01 B:02")}, {Name: "n", Value: message.Int(1)}}
		m := &message.Message{Properties: sent}
		DropUnlessCarried(m, link)
		_, hasTrail := m.Properties.Get(Property)
		_, hasOther := m.Properties.Get("n")
		if hasTrail != kept || !hasOther || sent[0].Name != Property {
			t.Errorf("by the link %q the properties become %v, and the sender's %v", link, m.Properties, sent)
		}
	}
}
