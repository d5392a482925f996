package trail

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// maxHops ends a circle in which each round has a new destination.
const maxHops = 32

// A Stop is a destination on one hub. It is spelt in letters, digits and a colon,
// which mean nothing to a selector.
type Stop string

// StopAt returns the stop for a destination on the hub with that identity.
func StopAt(hub string, d message.Destination) Stop { return stopOf(hub, d.Append(nil)) }

// ExitAt returns the stop for leaving that destination by a flow to a foreign broker.
func ExitAt(hub string, d message.Destination, flow string) Stop {
	return stopOf(hub, d.Append([]byte(flow+"\x00")))
}

func stopOf(hub string, place []byte) Stop {
	sum := sha256.Sum256(place)
	return Stop(hub + ":" + hex.EncodeToString(sum[:6]))
}

// Visitors is the selector for the messages that have been at s.
func (s Stop) Visitors() string {
	return Property + " IS NOT NULL AND " + Property + " LIKE '%" + string(s) + "%'"
}

// A Path is the stops in a message's trail.
type Path string

// PathOf returns the path in m's Property.
func PathOf(m *message.Message) Path {
	value, _ := m.Properties.Get(Property)
	return Path(value.String())
}

// And returns p with one more stop.
func (p Path) And(s Stop) Path { return Path(strings.TrimSpace(string(p) + " " + string(s))) }

// Has reports whether s is among the stops.
func (p Path) Has(s Stop) bool { return strings.Contains(string(p), string(s)) }

// Check returns an error for a path that is too long.
func (p Path) Check() error {
	if strings.Count(string(p), " ") >= maxHops {
		return fmt.Errorf("the message has already crossed %d links between hubs, so they probably form a circle", maxHops)
	}
	return nil
}
