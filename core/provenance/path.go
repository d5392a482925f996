package provenance

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// maxHops ends a circle that Contains cannot detect, because each pass has a new destination.
const maxHops = 32

// A Hop is a destination on one hub. It is spelt in letters, digits and a colon,
// which mean nothing to a selector.
type Hop string

// HopAt returns the hop for a destination on the hub with that identity.
func HopAt(hub string, d message.Destination) Hop { return hopOf(hub, d.Append(nil)) }

// ExitAt returns the hop that records that a flow sent a message from that destination to a foreign broker.
func ExitAt(hub string, d message.Destination, flow string) Hop {
	return hopOf(hub, d.Append([]byte(flow+"\x00")))
}

func hopOf(hub string, place []byte) Hop {
	sum := sha256.Sum256(place)
	return Hop(hub + ":" + hex.EncodeToString(sum[:6]))
}

// Selector returns a selector that matches the messages that have passed h.
func (h Hop) Selector() string {
	return Property + " IS NOT NULL AND " + Property + " LIKE '%" + string(h) + "%'"
}

// A Path lists the hops that a message has passed.
type Path string

// PathOf returns the path in m's Property.
func PathOf(m *message.Message) Path {
	value, _ := m.Properties.Get(Property)
	return Path(value.String())
}

// Append returns p with one more hop.
func (p Path) Append(s Hop) Path { return Path(strings.TrimSpace(string(p) + " " + string(s))) }

// Contains reports whether the path has passed a hop.
func (p Path) Contains(s Hop) bool { return strings.Contains(string(p), string(s)) }

// Check returns an error for a path that is too long.
func (p Path) Check() error {
	if strings.Count(string(p), " ") >= maxHops {
		return fmt.Errorf("the message has already crossed %d links between hubs, so they probably form a circle", maxHops)
	}
	return nil
}
