package broker

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// A post is one message with a place in every subscriber's inbox, so it is stored once,
// and whole or not at all. An outbox holds nothing: what is sent to it becomes a post first.

// sendToCommunity is SendWith for a channel, a mailbox or a request.
func (s *Session) sendToCommunity(m *message.Message, options SendOptions) (routed bool, err error) {
	if community.TakesRequests(m.Destination) && len(options.Keys) == 0 {
		return true, s.answer(m, options.Once)
	}
	// The caller may send m again, so it keeps its destination and its sender's claims.
	post := *m
	routed, err = s.send(&post, options)
	m.Serial, m.Sender, m.Received = post.Serial, post.Sender, post.Received
	return routed, err
}

// preparePost checks a message for a destination that membership governs. No refusal
// here leaves a dead letter, which for a request would hold a password.
func (c *Conn) preparePost(m *message.Message) error {
	h, user := c.host, c.options.User
	channel, direct := community.ChannelOf(m.Destination)
	switch {
	case community.TakesRequests(m.Destination):
		return refuse(Invalid, "a request goes to %s by itself, and not from a transaction, a flow or the default exchange", m.Destination)
	case !h.community.On():
		return refuse(NotFound, "there is no %s, since members and channels are off in vhost '%s'", m.Destination, h.name)
	}
	if err := c.maySend(m.Destination); err != nil || !direct && !community.IsOutbox(m.Destination) {
		return err
	}
	if !direct {
		var holder string
		holder, channel, _ = community.HolderOf(m.Destination.Key)
		named, _ := m.Properties.Get(community.ChannelProperty)
		switch {
		case !c.options.Internal && !h.community.ActsFor(user.Name(), holder), h.queues[m.Destination.Key] == nil:
			return refuse(Forbidden, "%s is not an outbox of user %q", m.Destination, user.Name())
		case channel == "" && named.String() == "":
			return refuse(Invalid, "a message for %s needs the property %s, with the name of one", m.Destination, community.ChannelProperty)
		case channel == "":
			channel = named.String()
		case named.String() != "" && named.String() != channel:
			return refuse(Invalid, "%s is only for the channel %q", m.Destination, channel)
		}
		if !h.community.MayPost(holder, channel) {
			return refuse(Forbidden, "member %q may post to no channel %.70q", holder, channel)
		}
		keepDerivation(m)
		m.Destination, m.Sender = community.Topic(channel), holder
	}
	switch {
	case !h.community.Exists(channel):
		return refuse(NotFound, "there is no channel %.70q", channel)
	case repeats(m):
		return refuse(Invalid, "a post cannot repeat, since that would go on for those who leave the channel")
	case actsFor(m.ReplyTo):
		return refuse(Invalid, "a post's reply-to cannot be an outbox, or a topic that takes requests")
	}
	stampPost(m)
	return h.checkChannelKey(m.Destination)
}

// actsFor reports whether an answer sent there would be a request or a post of whoever answers.
func actsFor(replyTo string) bool {
	if !strings.Contains(replyTo, message.ReservedPrefix) {
		return false
	}
	d, err := message.ParseDestination(replyTo)
	return err == nil && (community.TakesRequests(d) || community.IsOutbox(d))
}

// stampPost tells every kind of client the sender and the channel, whatever the sender or a step has said.
func stampPost(m *message.Message) {
	if channel, ok := community.ChannelOf(m.Destination); ok {
		m.UserID, m.Properties = m.Sender, slices.Clone(m.Properties)
		m.Properties = slices.DeleteFunc(m.Properties, func(p message.Property) bool {
			return p.Name == community.ChannelProperty || p.Name == scheduleCron || p.Name == scheduleRepeat
		})
		m.Properties.Set(community.ChannelProperty, message.String(channel))
	}
}

// appendInboxes adds those that m goes to, if it is a post.
func (h *host) appendInboxes(queues []*line, m *message.Message) []*line {
	if channel, ok := community.ChannelOf(m.Destination); ok {
		for name := range h.community.Inboxes(channel, m) {
			queues = append(queues, h.ownQueue(name))
		}
	}
	return queues
}

// renewInboxes is for a post that was routed before its steps or its transaction were done.
func (h *host) renewInboxes(queues []*line, m *message.Message) []*line {
	if _, post := community.ChannelOf(m.Destination); !post || !slices.ContainsFunc(queues, isMailbox) {
		return queues
	}
	return h.appendInboxes(slices.DeleteFunc(queues, isMailbox), m)
}

// checkWorldShare keeps half of an inbox from the world, so that no member can stop other members' channels.
// The post, which has that size, is counted in q.incoming.
func (h *host) checkWorldShare(q *line, size int64) *Error {
	count, bytes := q.Queued()
	held := load{int64(count) + q.incoming.messages - 1, bytes + q.incoming.bytes - size}
	whole := h.own.Community != nil && h.own.Community.Inbox.WhenFull != ""
	if whole || held.messages == 0 || !q.over(load{held.messages + q.incoming.messages, held.bytes + q.incoming.bytes}) {
		return nil
	}
	return refuse(Full, "%s is half full, and the other half is not for posts to the world", q.destination())
}

// posesAsPost reports whether a message has come from another exchange with a channel's routing key.
func posesAsPost(m *message.Message, key string) bool {
	return strings.HasPrefix(key, community.ChannelPrefix) && m.Destination != message.Topic(key)
}

func isMailbox(q *line) bool { return community.Governs(q.destination()) }

// passPost checks a message that steps send from one destination to a channel. What an
// owner's steps send needs the owner's right, and in another's channel is the owner's post.
func (h *host) passPost(m *message.Message, from message.Destination) *Error {
	channel, ok := community.ChannelOf(m.Destination)
	if !ok || !h.community.Exists(channel) {
		return refuse(NotFound, "a step sent the message to %s, which is no channel", m.Destination)
	}
	if name, ok := community.ChannelOf(from); ok && name != community.World {
		switch source, target := h.community.Lookup(name), h.community.Lookup(channel); {
		case source != nil && source.File:
		case source == nil || !h.community.MayPost(source.Owner, channel):
			return refuse(Forbidden, "a step of %s sent the message to a channel where its owner may not post", from)
		case target == nil || target.Owner != source.Owner:
			m.Sender = source.Owner
		}
	}
	stampPost(m)
	if err := h.checkChannelKey(m.Destination); err != nil {
		return refuse(Invalid, "%v", err)
	}
	return nil
}

// channelChain puts the steps that the configuration's patterns ask for before the owner's.
func (h *host) channelChain(d message.Destination) (_ Chain, found bool) {
	name, ok := community.ChannelOf(d)
	if !ok {
		return nil, false
	}
	if _, found = h.community.settings[name]; !found {
		return nil, false
	}
	exact, matched := h.configured(d)
	return slices.Concat(matched.Steps, exact.Steps), true
}

// mayMoveTo refuses what would reach a channel or a mailbox without being sent, and so
// with another's name on it and past the channel's steps.
func (c *Conn) mayMoveTo(d message.Destination) error {
	if community.Governs(d) && (!c.options.User.Admin() || community.IsOutbox(d) || !d.IsQueue()) {
		return refuse(Forbidden, "%s takes only what a member sends to it", d)
	}
	return nil
}

// roomToMonitor bounds a member's named subscriptions to channels, which need no right to create.
func (c *Conn) roomToMonitor(source message.Destination) error {
	if !community.Governs(source) || c.options.User.Admin() {
		return nil
	}
	held := 0
	for _, q := range c.host.queues {
		if q.user == c.options.User.Name() && community.Governs(q.source) {
			held++
		}
	}
	if held >= maxMonitors {
		return refuse(Full, "a member may have %d subscriptions straight to channels' topics", maxMonitors)
	}
	return nil
}

const maxMonitors = 50
