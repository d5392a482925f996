package broker

import (
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// governs reports whether the user is an administrator, or the owner of a queue or a topic.
func (c *Conn) governs(d message.Destination) bool {
	if c.options.User.Admin() {
		return true
	}
	if community.Governs(d) {
		channel, ok := community.ChannelOf(d)
		return ok && !c.options.User.Deleted() && c.host.community.Owns(c.options.User.Name(), channel)
	}
	exact, matched := c.host.configured(d)
	return exact.or(matched).or(c.host.config.Defaults).Owner == c.options.User.Name()
}

func (c *Conn) needOwner(d message.Destination) error {
	if c.governs(d) {
		return nil
	}
	return refuse(Forbidden, "user %q is neither an administrator nor the owner of %s", c.options.User.Name(), d)
}

// NeedOwner refuses a user who is neither an administrator nor the owner of d.
func (s *Session) NeedOwner(d message.Destination) error {
	s.enter()
	defer s.leave()
	return s.conn.needOwner(d)
}
