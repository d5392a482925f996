// Package trail names the property in which links between hubs list where a message
// has been. A link never takes a message back there, so the property must be on
// nothing but the very message that the link brought: not on an answer, a retry or
// anything else that was made with its headers. The same holds for the note of where
// a bridge took a message from a foreign broker. It is not API.
package trail

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// Property lists the stops that a message has left, with spaces between. A stop is
// a hub's identity, a colon, and a digest of the destination there.
const Property = "sluice_hops"

// Drop makes m a message that has been nowhere. It leaves the old list of properties as it is.
func Drop(m *message.Message) {
	DropSource(m)
	if _, has := m.Properties.Get(Property); has {
		m.Properties = slices.Clone(m.Properties)
		m.Properties.Delete(Property)
	}
}

// LinkName is the name under which a flow of that hub sends to another hub.
func LinkName(hub, flow string) string { return hub + " " + flow }

// DropUnlessCarried is Drop, but for a message that comes by a link from the hub where
// it last stopped. link is the name that its sender gave for the send, if any. A
// program may give one too, but not that of a hub, and no consumer is shown it.
func DropUnlessCarried(m *message.Message, link string) {
	DropSource(m)
	value, has := m.Properties.Get(Property)
	if !has {
		return
	}
	hops := value.String()
	lastHub, _, _ := strings.Cut(hops[strings.LastIndexByte(hops, ' ')+1:], ":")
	if lastHub == "" || !strings.HasPrefix(link, LinkName(lastHub, "")) {
		Drop(m)
	}
}
