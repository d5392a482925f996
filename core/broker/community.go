package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/step"
)

// communityTable holds the records of package community, in the default virtual host.
const communityTable = "community"

// CommunityConfig is the members and channels that the configuration names. The settings
// of those channels are among the virtual host's topics.
type CommunityConfig struct {
	community.Config
	// Inbox is for every inbox.
	Inbox policy.Settings
}

// NamesTopic reports whether it is that of a configured channel.
func (c *CommunityConfig) NamesTopic(topic string) bool {
	channel, ok := community.ChannelOf(message.Topic(topic))
	return c != nil && ok && c.Channels[channel].Owner != ""
}

// A Clerk reads the parts of a request that are written as in the configuration.
type Clerk interface {
	// ChannelSettings applies a merge patch, which may be nil, to a channel's settings,
	// and opens their steps. Without mayScript, the patch may give no step.Scripted one.
	ChannelSettings(channel string, stored, patch []byte, maxSize int64, mayScript bool) (merged []byte, _ policy.Settings, _ error)
	// Keep reads the bounds of a history.
	Keep(text []byte) (policy.Keep, error)
}

// postOffice is what a host keeps beside the community's rules.
type postOffice struct {
	*community.State
	// settings are those of the channels that requests have made.
	settings map[string]channelSettings
}

type channelSettings struct {
	policy.Settings
	text string // what they were opened from
}

func (s channelSettings) close() {
	for _, link := range s.Steps {
		if closer, ok := link.Step.(io.Closer); ok {
			_ = closer.Close() // nothing depends on it any more
		}
	}
}

// openChannel needs no lock.
func (b *Broker) openChannel(name string, stored, patch []byte, mayScript bool) (channelSettings, error) {
	if b.options.Clerk == nil {
		return channelSettings{}, errors.New("this hub reads no settings")
	}
	merged, settings, err := b.options.Clerk.ChannelSettings(name, stored, patch, b.Limits().MaxMessageSize, mayScript)
	for _, link := range settings.Steps {
		link.Step = confinedStep{link.Step}
	}
	return channelSettings{settings, string(merged)}, err
}

// surroundings are a host as the community's rules see it.
type surroundings host

func (s *surroundings) IsUser(name string) bool { return s.broker.options.Users.Lookup(name) != nil }
func (s *surroundings) Serial() uint64          { return s.journal.NextID() }
func (s *surroundings) Now() time.Time          { return s.now }

func (s *surroundings) HasMailboxes(member string) bool {
	return len((*host)(s).mailboxesOf(member)) > 0
}

func (s *surroundings) Holds(queue string) (count int) {
	if q := s.queues[queue]; q != nil {
		count, _ = q.Total()
	}
	return count
}

func (s *surroundings) Full(queue string) bool {
	q := s.queues[queue]
	return q != nil && q.rules.RefusesWhenFull() && q.exceedsLimit(load{1, 1})
}

func (s *surroundings) Stored(key string) string {
	text, _ := s.journal.Get(communityTable, key)
	return text
}

func (h *host) mailboxesOf(member string) (found []*Queue) {
	for name, q := range h.queues {
		if holder, _, ok := community.HolderOf(name); ok && holder == member {
			found = append(found, q)
		}
	}
	return found
}

func (h *host) loadCommunity() (err error) {
	h.community.settings = map[string]channelSettings{}
	h.community.State, err = community.Load((*surroundings)(h), h.journal.All(communityTable))
	return err
}

// applyCommunity follows a change of the configuration.
func (h *host) applyCommunity() {
	if h.name != naming.DefaultHost {
		return
	}
	var named *community.Config
	if h.communityConfig() != nil {
		named = &h.communityConfig().Config
	}
	h.community.Configure(named)
	h.enact(h.community.TakeChanges(), nil)
}

// enact stores and acts on the community's changes, as one group. The work is in
// proportion to those who are concerned. asker is nil for the configuration.
func (h *host) enact(changes community.Changes, asker *Conn) {
	h.journal.Begin()
	defer h.journal.End()
	for key, text := range changes.Records {
		if text == "" {
			h.journal.Unset(communityTable, key)
		} else {
			h.journal.Set(communityTable, key, text)
		}
		h.topology.DefinedAt = h.journal.Tail()
	}
	if changes.All {
		for name := range h.community.Members() {
			changes.Members[name] = true
		}
		for name := range h.community.Channels() {
			changes.Channels[name] = true
		}
	}
	for _, gone := range changes.Gone {
		h.clearOut(gone, asker)
	}
	for _, box := range changes.Released {
		for _, name := range []string{box.Inbox, box.Outbox} {
			if q := h.queues[name]; q != nil {
				h.deleteQueue(q)
			}
		}
	}
	for _, name := range changes.Forgotten {
		h.forgetChannel(community.Topic(name))
	}
	for name := range changes.Channels {
		h.reviewChannel(name)
	}
	passes := map[string]community.Pass{}
	for name := range changes.Members {
		h.makeMailboxes(name)
		passes[name] = h.community.PassOf(name)
	}
	if len(passes) > 0 || changes.All {
		h.broker.options.Users.Issue(passes, changes.All)
		h.reviewUsers(changes.Members, asker)
	}
	for _, notice := range changes.Notices {
		h.notify(notice)
	}
}

func (h *host) makeMailboxes(member string) {
	for _, box := range h.community.Mailboxes(member) {
		h.ensureQueue(box.Inbox)
		h.ensureQueue(box.Outbox)
	}
}

// clearOut removes what a member leaves behind, so that nobody inherits it with the name.
// Mailboxes that must be kept for their messages keep the name from being taken.
func (h *host) clearOut(gone community.Departure, asker *Conn) {
	for _, q := range h.mailboxesOf(gone.Name) {
		if count, _ := q.Total(); gone.Erase || count == 0 {
			h.deleteQueue(q)
		}
	}
	for _, q := range h.queues {
		if gone.Erase && q.User == gone.Name && (gone.Account || community.Governs(q.Source)) && (asker == nil || q.ExclusiveTo != asker.id) {
			h.deleteQueue(q)
		}
	}
}

// reviewChannel opens a channel's steps, unless the request that changed them has.
func (h *host) reviewChannel(name string) {
	var text json.RawMessage
	if ch := h.community.Lookup(name); ch != nil {
		text = ch.Settings
	}
	old := h.community.settings[name]
	if old.text == string(text) {
		return
	}
	old.close()
	if delete(h.community.settings, name); text == nil {
		return
	}
	opened, err := h.broker.openChannel(name, text, nil, false)
	if err != nil {
		h.log.Error("a channel's settings cannot be used, so it refuses posts", "channel", name, "error", err)
		fail := func(context.Context, *message.Message) ([]*message.Message, error) {
			return nil, fmt.Errorf("the channel's settings cannot be used: %w", err)
		}
		opened.Settings = policy.Settings{Steps: pipeline.Chain{{Name: "settings", Step: step.Func(fail), Timeout: time.Second}}}
	}
	opened.text = string(text)
	h.community.settings[name] = opened
}

// farewell is how long a member who has just ended its own login may stay for the reply.
const farewell = 5 * time.Second

// reviewUsers is recheckRights for some users, of whom those that are replaced have a new account or none.
func (h *host) reviewUsers(concerned map[string]bool, asker *Conn) {
	for _, c := range h.conns {
		user := c.options.User
		if !concerned[user.Name()] {
			continue
		}
		if cause := refusal.New(refusal.Forbidden, "the membership or the password of %q has ended", user.Name()); user.Deleted() && c != asker {
			c.end(cause)
		} else if user.Deleted() {
			time.AfterFunc(farewell, func() {
				h.lock()
				defer h.mu.Unlock()
				if c.cause == nil {
					c.end(cause)
					h.flush()
				}
			})
		}
		c.recheckConsumers()
	}
}

// channelSettings returns those that a channel has from the file or from its owner.
func (h *host) channelSettings(topic message.Destination) policy.Settings {
	name, _ := community.ChannelOf(topic)
	if own, found := h.community.settings[name]; found {
		return own.Settings
	}
	return h.config.Topics[topic.Key].Settings
}

// inboxLimits are for mailboxes, and for subscriptions straight to a channel's topic.
func (h *host) inboxLimits() policy.Settings {
	limits := h.community.Limits()
	return policy.Settings{MaxMessages: &limits.InboxMessages, MaxBytes: &limits.InboxBytes}
}

func (h *host) closeCommunity() {
	for _, settings := range h.community.settings {
		settings.close()
	}
}

// ownersSteps returns the steps that requests have given to channels.
func (h *host) ownersSteps() map[message.Destination]pipeline.Chain {
	chains := map[message.Destination]pipeline.Chain{}
	for name, settings := range h.community.settings {
		chains[community.Topic(name)] = settings.Steps
	}
	return chains
}

// Registered returns the users who exist only as members, if the default virtual host is served here.
func (b *Broker) Registered() (names []string) {
	h := b.host(naming.DefaultHost)
	if h == nil || h.ended.Load() != nil {
		return nil
	}
	h.lock()
	defer h.mu.Unlock()
	for name := range h.community.Members() {
		if user := b.options.Users.Lookup(name); user != nil && user.Registration() != "" {
			names = append(names, name)
		}
	}
	return names
}

func (s *surroundings) Governs(d message.Destination) bool { return community.Governs(d) }

func (s *surroundings) Settings(d message.Destination, exact, matched policy.Settings) (_, _ policy.Settings, ownSteps bool) {
	h := (*host)(s)
	if config, _ := h.config.Namespace.(*CommunityConfig); config != nil && !d.IsTopic() {
		exact = config.Inbox
	}
	if name, isChannel := community.ChannelOf(d); isChannel {
		_, ownSteps = h.community.settings[name]
		exact = h.channelSettings(d)
	}
	return exact, matched.Or(h.inboxLimits()), ownSteps
}

func (h *host) communityConfig() *CommunityConfig {
	config, _ := h.config.Namespace.(*CommunityConfig)
	return config
}

func (s *surroundings) Owns(user string, d message.Destination) bool {
	channel, ok := community.ChannelOf(d)
	return ok && s.community.Owns(user, channel)
}

func (s *surroundings) HoldsMessages(d message.Destination) bool { return !community.IsOutbox(d) }
