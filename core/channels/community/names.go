// Package community is the rules of members, alliances, channels and subjects: who
// may ask for what, and what each may then see and reach. It holds no message and
// takes no lock: package channels stores its changes and acts on them. It is not API.
package community

import (
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

const (
	// World is the channel to which every member is subscribed.
	World = "world"
	// ChannelProperty names a post's channel, in an outbox and in an inbox.
	ChannelProperty = "channel"
)

// A name has no dot, since one parts the member from the channel in a mailbox's name,
// and nothing that a pattern or a subscription would take for a wildcard.
var nameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

func checkName(kind, name string) error {
	if !nameForm.MatchString(name) {
		return refusal.New(refusal.Invalid, "%s: %.70q is not a name of 1 to 64 ASCII letters, digits, - and _ that starts with a letter or a digit", kind, name)
	}
	return nil
}

// Topic returns a channel's topic.
func Topic(channel string) message.Destination { return message.Topic(naming.ChannelPrefix + channel) }

// ChannelOf returns the channel whose topic d is.
func ChannelOf(d message.Destination) (channel string, ok bool) {
	channel, ok = strings.CutPrefix(d.Key, naming.ChannelPrefix)
	return channel, ok && d.IsTopic()
}

// A Mailbox is a pair of queues: for all of a member's channels, or dedicated to one.
type Mailbox struct {
	Inbox   string `json:"inbox"`
	Outbox  string `json:"outbox"`
	Channel string `json:"channel,omitempty"`
}

func mailboxOf(member, channel string) Mailbox {
	if channel != "" {
		member += "." + channel
	}
	return Mailbox{naming.InboxPrefix + member, naming.OutboxPrefix + member, channel}
}

// Inbox returns the queue that takes a member's notices, and the posts that have no dedicated one.
func Inbox(member string) string { return naming.InboxPrefix + member }

// HolderOf returns whose inbox or outbox a queue is, and the channel to which it is dedicated.
func HolderOf(queue string) (member, channel string, ok bool) {
	rest, ok := strings.CutPrefix(queue, naming.InboxPrefix)
	if !ok {
		rest, ok = strings.CutPrefix(queue, naming.OutboxPrefix)
	}
	member, channel, _ = strings.Cut(rest, ".")
	return member, channel, ok
}

// IsOutbox reports whether d is an outbox.
func IsOutbox(d message.Destination) bool {
	return d.IsQueue() && strings.HasPrefix(d.Key, naming.OutboxPrefix)
}
