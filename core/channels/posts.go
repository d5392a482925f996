package channels

import (
	"iter"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

// A post is one message with a place in every subscriber's inbox, so it is stored once, and whole or not at all.

// Admit implements broker.Namespace. What is sent to an outbox becomes a post here.
func (n *namespace) Admit(c *broker.Conn, m *message.Message) error {
	channel, direct := community.ChannelOf(m.Destination)
	switch {
	case naming.TakesRequests(m.Destination):
		return refusal.New(refusal.Invalid, "a request goes to %s by itself, and not from a transaction, a flow or the default exchange", m.Destination)
	case !n.state.On():
		return refusal.New(refusal.NotFound, "there is no %s, since members and channels are off in vhost '%s'", m.Destination, n.host.Name())
	}
	if err := n.host.Rights(c).NeedToSend(m.Destination); err != nil || !direct && !community.IsOutbox(m.Destination) {
		return err
	}
	if !direct {
		var err error
		channel, err = n.leaveOutbox(c, m)
		if err != nil {
			return err
		}
	}
	switch {
	case !n.state.Exists(channel):
		return refusal.New(refusal.NotFound, "there is no channel %.70q", channel)
	case rewrite.Repeats(m):
		return refusal.New(refusal.Invalid, "a post cannot repeat, since that would go on for those who leave the channel")
	case takesRequestsOrPosts(m.ReplyTo):
		return refusal.New(refusal.Invalid, "a post's reply-to cannot be an outbox, or a topic that takes requests")
	}
	n.Stamp(m)
	return n.checkChannelKey(m.Destination)
}

// leaveOutbox addresses a message to its channel, as from the outbox's member.
func (n *namespace) leaveOutbox(c *broker.Conn, m *message.Message) (channel string, _ error) {
	user := c.Options().User.Name()
	member, channel, _ := community.HolderOf(m.Destination.Key)
	named, _ := m.Properties.Get(community.ChannelProperty)
	switch {
	case !c.Options().Internal && !n.state.ActsFor(user, member), n.host.Queue(m.Destination.Key) == nil:
		return "", refusal.New(refusal.Forbidden, "%s is not an outbox of user %q", m.Destination, user)
	case channel == "" && named.String() == "":
		return "", refusal.New(refusal.Invalid, "a message for %s needs the property %s, with the name of one", m.Destination, community.ChannelProperty)
	case channel == "":
		channel = named.String()
	case named.String() != "" && named.String() != channel:
		return "", refusal.New(refusal.Invalid, "%s is only for the channel %q", m.Destination, channel)
	}
	if !n.state.MayPost(member, channel) {
		return "", refusal.New(refusal.Forbidden, "member %q may post to no channel %.70q", member, channel)
	}
	annotation.KeepDerivation(m)
	m.Destination, m.Sender = community.Topic(channel), member
	return channel, nil
}

// takesRequestsOrPosts reports whether an answer sent there would be a request or a post of whoever answers.
func takesRequestsOrPosts(replyTo string) bool {
	if !strings.Contains(replyTo, message.ReservedPrefix) {
		return false
	}
	d, err := message.ParseDestination(replyTo)
	return err == nil && (naming.TakesRequests(d) || community.IsOutbox(d))
}

// AdmitRedirected implements broker.Namespace. What an owner's steps send needs the
// owner's right, and in another's channel is the owner's post.
func (n *namespace) AdmitRedirected(m *message.Message, from message.Destination) *refusal.Error {
	channel, ok := community.ChannelOf(m.Destination)
	if !ok || !n.state.Exists(channel) {
		return refusal.New(refusal.NotFound, "a step sent the message to %s, which is no channel", m.Destination)
	}
	if name, ok := community.ChannelOf(from); ok && name != community.World {
		switch source, target := n.state.Lookup(name), n.state.Lookup(channel); {
		case source != nil && source.File:
		case source == nil || !n.state.MayPost(source.Owner, channel):
			return refusal.New(refusal.Forbidden, "a step of %s sent the message to a channel where its owner may not post", from)
		case target == nil || target.Owner != source.Owner:
			m.Sender = source.Owner
		}
	}
	n.Stamp(m)
	if err := n.checkChannelKey(m.Destination); err != nil {
		return refusal.New(refusal.Invalid, "%v", err)
	}
	return nil
}

// Broadcasts implements broker.Namespace: a channel's topic does.
func (n *namespace) Broadcasts(d message.Destination) bool {
	_, isChannel := community.ChannelOf(d)
	return isChannel
}

// Stamp implements broker.Namespace. It tells every kind of client the sender and the channel, whatever the sender or a step has said.
func (n *namespace) Stamp(m *message.Message) {
	channel, _ := community.ChannelOf(m.Destination)
	m.UserID = m.Sender
	m.Properties = slices.DeleteFunc(slices.Clone(m.Properties), func(p message.Property) bool {
		return p.Name == community.ChannelProperty || p.Name == rewrite.ScheduleCron || p.Name == rewrite.ScheduleRepeat
	})
	m.Properties.Set(community.ChannelProperty, message.String(channel))
}

// Recipients implements broker.Namespace: they are the subscribers' inboxes.
func (n *namespace) Recipients(m *message.Message) iter.Seq[string] {
	channel, _ := community.ChannelOf(m.Destination)
	return n.state.Inboxes(channel, m)
}

// CheckRoom implements broker.Namespace. Posts to the world channel may fill only half of an inbox, since
// any member can send them, and a full inbox would refuse the posts of its other channels.
func (n *namespace) CheckRoom(q *broker.Queue, m *message.Message, incoming, incomingBytes int64) *refusal.Error {
	config := n.config()
	if m.Destination != community.Topic(community.World) || config != nil && config.Inbox.WhenFull != "" {
		return nil
	}
	count, bytes := q.Queued()
	before, bytesBefore := int64(count)+incoming-1, bytes+incomingBytes-int64(encryption.BodySize(m))
	if before == 0 || q.HasRoom(before+incoming, bytesBefore+incomingBytes) {
		return nil
	}
	return refusal.New(refusal.Full, "%s is half full, and the other half is not for posts to the world", q.Destination())
}
