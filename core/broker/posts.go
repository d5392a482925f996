package broker

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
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
		return refusal.New(refusal.Invalid, "a request goes to %s by itself, and not from a transaction, a flow or the default exchange", m.Destination)
	case !h.community.On():
		return refusal.New(refusal.NotFound, "there is no %s, since members and channels are off in vhost '%s'", m.Destination, h.name)
	}
	if err := c.rights.NeedToSend(m.Destination); err != nil || !direct && !community.IsOutbox(m.Destination) {
		return err
	}
	if !direct {
		var holder string
		holder, channel, _ = community.HolderOf(m.Destination.Key)
		named, _ := m.Properties.Get(community.ChannelProperty)
		switch {
		case !c.options.Internal && !h.community.ActsFor(user.Name(), holder), h.queues[m.Destination.Key] == nil:
			return refusal.New(refusal.Forbidden, "%s is not an outbox of user %q", m.Destination, user.Name())
		case channel == "" && named.String() == "":
			return refusal.New(refusal.Invalid, "a message for %s needs the property %s, with the name of one", m.Destination, community.ChannelProperty)
		case channel == "":
			channel = named.String()
		case named.String() != "" && named.String() != channel:
			return refusal.New(refusal.Invalid, "%s is only for the channel %q", m.Destination, channel)
		}
		if !h.community.MayPost(holder, channel) {
			return refusal.New(refusal.Forbidden, "member %q may post to no channel %.70q", holder, channel)
		}
		annotation.KeepDerivation(m)
		m.Destination, m.Sender = community.Topic(channel), holder
	}
	switch {
	case !h.community.Exists(channel):
		return refusal.New(refusal.NotFound, "there is no channel %.70q", channel)
	case rewrite.Repeats(m):
		return refusal.New(refusal.Invalid, "a post cannot repeat, since that would go on for those who leave the channel")
	case actsFor(m.ReplyTo):
		return refusal.New(refusal.Invalid, "a post's reply-to cannot be an outbox, or a topic that takes requests")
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
			return p.Name == community.ChannelProperty || p.Name == rewrite.ScheduleCron || p.Name == rewrite.ScheduleRepeat
		})
		m.Properties.Set(community.ChannelProperty, message.String(channel))
	}
}

// appendInboxes adds those that m goes to, if it is a post.
func (h *host) appendInboxes(queues []*Queue, m *message.Message) []*Queue {
	if channel, ok := community.ChannelOf(m.Destination); ok {
		for name := range h.community.Inboxes(channel, m) {
			queues = append(queues, h.ensureQueue(name))
		}
	}
	return queues
}

// renewInboxes is for a post that was routed before its steps or its transaction were done.
func (h *host) renewInboxes(queues []*Queue, m *message.Message) []*Queue {
	if _, post := community.ChannelOf(m.Destination); !post || !slices.ContainsFunc(queues, isMailbox) {
		return queues
	}
	return h.appendInboxes(slices.DeleteFunc(queues, isMailbox), m)
}

// checkWorldShare keeps half of an inbox from the world, so that no member can stop other members' channels.
// The post, which has that size, is counted in q.incoming.
func (h *host) checkWorldShare(q *Queue, size int64) *refusal.Error {
	count, bytes := q.Queued()
	held := load{int64(count) + q.incoming.messages - 1, bytes + q.incoming.bytes - size}
	whole := h.communityConfig() != nil && h.communityConfig().Inbox.WhenFull != ""
	if whole || held.messages == 0 || !q.exceedsLimit(load{held.messages + q.incoming.messages, held.bytes + q.incoming.bytes}) {
		return nil
	}
	return refusal.New(refusal.Full, "%s is half full, and the other half is not for posts to the world", q.Destination())
}

// posesAsPost reports whether a message has come from another exchange with a channel's routing key.
func posesAsPost(m *message.Message, key string) bool {
	return strings.HasPrefix(key, community.ChannelPrefix) && m.Destination != message.Topic(key)
}

func isMailbox(q *Queue) bool { return community.Governs(q.Destination()) }

// passPost checks a message that steps send from one destination to a channel. What an
// owner's steps send needs the owner's right, and in another's channel is the owner's post.
func (h *host) passPost(m *message.Message, from message.Destination) *refusal.Error {
	channel, ok := community.ChannelOf(m.Destination)
	if !ok || !h.community.Exists(channel) {
		return refusal.New(refusal.NotFound, "a step sent the message to %s, which is no channel", m.Destination)
	}
	if name, ok := community.ChannelOf(from); ok && name != community.World {
		switch source, target := h.community.Lookup(name), h.community.Lookup(channel); {
		case source != nil && source.File:
		case source == nil || !h.community.MayPost(source.Owner, channel):
			return refusal.New(refusal.Forbidden, "a step of %s sent the message to a channel where its owner may not post", from)
		case target == nil || target.Owner != source.Owner:
			m.Sender = source.Owner
		}
	}
	stampPost(m)
	if err := h.checkChannelKey(m.Destination); err != nil {
		return refusal.New(refusal.Invalid, "%v", err)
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
		if q.User == c.options.User.Name() && community.Governs(q.Source) {
			held++
		}
	}
	if held >= maxMonitors {
		return refusal.New(refusal.Full, "a member may have %d subscriptions straight to channels' topics", maxMonitors)
	}
	return nil
}

const maxMonitors = 50
