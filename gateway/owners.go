package gateway

import (
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

// checkOwners refuses the owner of a destination, a subscription or a binding who is no user,
// since whoever took that name later would be the owner.
func (c *Config) checkOwners() {
	users := c.accessConfig().Users
	check := func(at config.Section, owner string) {
		if _, known := users[owner]; owner != "" && !known {
			at.Faultf("there is no user %q; define it under users", owner)
		}
	}
	check(c.root.At("defaults", "owner"), c.settings.Defaults.Owner)
	for vhost, settings := range c.vhosts() {
		at := func(kind, name string) config.Section {
			return c.root.At(spec.Place{Kind: kind, VHost: vhost, Name: name}.Path()...)
		}
		for name, q := range settings.Queues {
			check(at(api.Queues, name).Key("owner"), q.Owner)
		}
		for name, topic := range settings.Topics {
			check(at(api.Topics, name).Key("owner"), topic.Owner)
		}
		for name, s := range settings.Subscriptions {
			check(at(subscriptionsKey, name).Key("user"), s.User)
		}
		for name, x := range settings.Exchanges {
			for _, b := range x.Bindings {
				check(at(api.Exchanges, name).Key("bindings"), b.User)
			}
		}
	}
}
