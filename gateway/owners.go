package gateway

import (
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/gateway/admin/api"
	"github.com/sluicemq/sluice/gateway/config"
)

// checkOwners refuses an owner who is no user, since whoever took that name later would be the owner.
func (c *Config) checkOwners() {
	users := c.accessConfig().Users
	check := func(at config.Section, owner string) {
		if _, known := users[owner]; owner != "" && !known {
			at.Key("owner").Faultf("there is no user %q; define it under users", owner)
		}
	}
	check(c.root.Key("defaults"), c.settings.Defaults.Owner)
	for vhost, settings := range c.vhosts() {
		for name, q := range settings.Queues {
			check(c.root.At(pathOf(admin.Place{Kind: api.Queues, VHost: vhost, Name: name})...), q.Owner)
		}
		for name, topic := range settings.Topics {
			check(c.root.At(pathOf(admin.Place{Kind: api.Topics, VHost: vhost, Name: name})...), topic.Owner)
		}
	}
}
