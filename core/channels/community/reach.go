package community

import (
	"iter"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
)

// On reports whether the file or an administrator has switched the community on.
func (s *State) On() bool { return s.on }

// Limits returns those in force.
func (s *State) Limits() Limits { return s.policy.Limits }

// IsGuest reports whether outsiders ask to register as that user.
func (s *State) IsGuest(user string) bool { return s.on && user != "" && user == s.policy.Guest }

// OwnersScript reports whether owners may give their channels steps that run a script.
func (s *State) OwnersScript() bool { return s.policy.Scripts == "owners" }

// Members yields the name of every member and alliance.
func (s *State) Members() iter.Seq[string] { return maps.Keys(s.members) }

// Channels yields the name of every channel but the world.
func (s *State) Channels() iter.Seq[string] { return maps.Keys(s.channels) }

// Lookup returns the channel of that name, or nil. It must not be changed.
func (s *State) Lookup(name string) *Channel {
	if !s.on {
		return nil
	}
	return s.channels[name]
}

// Exists reports whether there is a channel to post to.
func (s *State) Exists(channel string) bool {
	return s.on && (channel == World || s.channels[channel] != nil)
}

// Mailboxes returns a member's, the common pair first.
func (s *State) Mailboxes(name string) []Mailbox {
	m := s.members[name]
	if m == nil || !s.on {
		return nil
	}
	all := []Mailbox{mailboxOf(name, "")}
	for _, channel := range m.Dedicated {
		all = append(all, mailboxOf(name, channel))
	}
	return all
}

// PassOf returns what a user has from being a member, which may be nothing.
func (s *State) PassOf(user string) (p access.Pass) {
	m := s.members[user]
	if m == nil || m.isAlliance() || !s.on {
		return p
	}
	p.PasswordHash = m.PasswordHash
	for _, name := range append(slices.Collect(maps.Keys(s.alliances[user])), user) {
		for _, box := range s.Mailboxes(name) {
			p.Read, p.Write = append(p.Read, message.Queue(box.Inbox)), append(p.Write, message.Queue(box.Outbox))
		}
		if s.members[name].Supervisor != user {
			continue
		}
		for channel, st := range s.seats[name] {
			if st.reads() {
				p.Read = append(p.Read, Topic(channel))
			}
		}
	}
	p.Read = append(p.Read, Topic(World))
	if s.MayPost(user, World) {
		p.Write = append(p.Write, Topic(World))
	}
	for channel, st := range s.seats[user] {
		if st.reads() {
			p.Read = append(p.Read, Topic(channel))
		}
		if st.posts() {
			p.Write = append(p.Write, Topic(channel))
		}
	}
	return p
}

// ActsFor reports whether a user is that member, or belongs to that alliance.
func (s *State) ActsFor(user, name string) bool {
	m := s.members[name]
	return s.on && m != nil && (name == user && !m.isAlliance() || s.alliances[user][name])
}

// speaksFor is ActsFor for requests, which only the supervisor makes for an alliance.
func (s *State) speaksFor(user, name string) bool {
	return s.ActsFor(user, name) && (name == user || s.members[name].Supervisor == user)
}

// Owns reports whether a user owns a channel, or supervises the alliance that does.
func (s *State) Owns(user, channel string) bool {
	ch := s.Lookup(channel)
	return ch != nil && s.speaksFor(user, ch.Owner)
}

// MayPost reports whether a member or an alliance may post to a channel.
func (s *State) MayPost(name, channel string) bool {
	if channel == World {
		return s.on && s.members[name] != nil && s.policy.World != administrators
	}
	return s.on && s.seats[name][channel].posts()
}

// AlliancesPosting returns those of a user that may post to a channel.
func (s *State) AlliancesPosting(user, channel string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.alliances[user])), func(name string) bool { return !s.MayPost(name, channel) })
}

// Inboxes yields the queue of each subscriber that a post goes to, which leaves out its sender.
func (s *State) Inboxes(channel string, m *message.Message) iter.Seq[string] {
	return func(yield func(string) bool) {
		offer := func(to *member) bool {
			return to.Name == m.Sender || !to.isAlliance() && !s.env.IsUser(to.Name) || yield(to.inboxFor(channel))
		}
		if channel == World && s.on {
			for _, to := range s.members {
				if !offer(to) {
					return
				}
			}
		} else if ch := s.Lookup(channel); ch != nil && m.Serial > ch.since {
			for name, st := range ch.seats {
				if st.reads() && !offer(s.members[name]) {
					return
				}
			}
		}
	}
}
