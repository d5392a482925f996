package broker

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// owns reports whether the user owns a queue or a topic, or is an administrator who may read it.
func (c *Conn) owns(d message.Destination) bool { return c.host.owns(c.options.User, d) }

func (h *host) owns(user *access.User, d message.Destination) bool {
	if user.Admin() && user.Can(access.Read, h.name, d) {
		return true
	}
	if community.Governs(d) {
		channel, ok := community.ChannelOf(d)
		return ok && !user.Deleted() && h.community.Owns(user.Name(), channel)
	}
	return h.config.SettingsOf(d).Owner == user.Name()
}

func (c *Conn) needOwner(d message.Destination) error {
	if c.owns(d) {
		return nil
	}
	if c.options.User.Admin() {
		return c.needRight(access.Read, d)
	}
	return refusal.New(refusal.Forbidden, "user %q is neither an administrator nor the owner of %s", c.options.User.Name(), d)
}
