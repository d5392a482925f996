// Package provenance names the property in which links between hubs list where a message
// has been. A link never takes a message back there, so the property must be on
// nothing but the very message that the link brought: not on an answer, a retry or
// anything else that was made with its headers. The same holds for the note of where
// a bridge took a message from a foreign broker. It is not API.
package provenance

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// Property lists the hops that a message has passed, separated by spaces. A hop is a hub's identity, a colon, and
// a digest of the destination there.
const Property = "sluice_hops"

// Drop removes m's path and source. It copies the properties before it changes them.
func Drop(m *message.Message) {
	DropSource(m)
	if _, has := m.Properties.Get(Property); has {
		m.Properties = slices.Clone(m.Properties)
		m.Properties.Delete(Property)
	}
}

// LinkName is the name under which a flow of that hub sends to another hub.
func LinkName(hub, flow string) string { return hub + " " + flow }

// DropUnlessCarried removes m's source, and its path too unless link is a link from the last hub in that path.
// link is the link name that the sender gave, if any. A client cannot forge a hub's link name by copying headers,
// because consumers never see it.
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
