package broker

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// governs reports whether the user owns a queue or a topic, or is an administrator who may read it.
func (c *Conn) governs(d message.Destination) bool { return c.host.governs(c.options.User, d) }

func (h *host) governs(user *access.User, d message.Destination) bool {
	if user.Admin() && user.Can(access.Read, h.name, d) {
		return true
	}
	if community.Governs(d) {
		channel, ok := community.ChannelOf(d)
		return ok && !user.Deleted() && h.community.Owns(user.Name(), channel)
	}
	exact, matched := h.configured(d)
	return exact.or(matched).or(h.config.Defaults).Owner == user.Name()
}

func (c *Conn) needOwner(d message.Destination) error {
	if c.governs(d) {
		return nil
	}
	if c.options.User.Admin() {
		return c.need(access.Read, d)
	}
	return refuse(Forbidden, "user %q is neither an administrator nor the owner of %s", c.options.User.Name(), d)
}
