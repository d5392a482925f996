package naming

import (
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// The reserved names of members and channels.
const (
	// Administration is the topic that takes every request, and the sender of what the hub itself says.
	Administration = message.ReservedPrefix + "administration"
	// SupervisoryPrefix and a channel's name is the topic for requests about that channel.
	SupervisoryPrefix = message.ReservedPrefix + "supervisory."
	// ChannelPrefix and a channel's name is its topic.
	ChannelPrefix = message.ReservedPrefix + "channel."
	// InboxPrefix and OutboxPrefix begin the names of a member's queues.
	InboxPrefix  = message.ReservedPrefix + "inbox."
	OutboxPrefix = message.ReservedPrefix + "outbox."
)

// TakesRequests reports whether d is the administration topic or a supervisory one.
func TakesRequests(d message.Destination) bool {
	return d.IsTopic() && (d.Key == Administration || strings.HasPrefix(d.Key, SupervisoryPrefix))
}

// IsChannelName reports whether d is one of these names. Rights on them come from membership alone, and from no pattern.
func IsChannelName(d message.Destination) bool {
	switch {
	case !IsReserved(d.Key):
		return false
	case d.IsQueue():
		return strings.HasPrefix(d.Key, InboxPrefix) || strings.HasPrefix(d.Key, OutboxPrefix)
	}
	return d.IsTopic() && strings.HasPrefix(d.Key, ChannelPrefix) || TakesRequests(d)
}
