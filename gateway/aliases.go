package gateway

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/gateway/admin/api"
)

// checkAliases fills c.aliases, and sees to it that each name leads to one place.
func (c *Config) checkAliases() {
	c.aliases = map[admin.Alias]message.Destination{}
	for vhost, settings := range c.vhosts() {
		add := func(kind string, d message.Destination, aliases []string) {
			for _, name := range aliases {
				at := c.root.At(pathOf(admin.Place{Kind: kind, VHost: vhost, Name: d.Key})...).Key("aliases")
				alias := admin.Alias{VHost: vhost, Name: name}
				_, isQueue := settings.Queues[name]
				switch other, taken := c.aliases[alias]; {
				case strings.Contains(d.Key, "*"):
					at.Faultf("a pattern cannot have aliases")
				case name == "" || name[0] == '/' || len(name) > message.MaxNameLength:
					at.Faultf("an alias has 1 to %d bytes, and does not start with /", message.MaxNameLength)
				case isQueue && d != message.Queue(name):
					at.Faultf("%q is the name of a queue", name)
				case taken && other != d:
					at.Faultf("%q is already an alias of %s", name, other)
				}
				c.aliases[alias] = d
			}
		}
		for _, name := range slices.Sorted(maps.Keys(settings.Queues)) {
			add(api.Queues, message.Queue(name), settings.Queues[name].Aliases)
		}
		for _, name := range slices.Sorted(maps.Keys(settings.Topics)) {
			add(api.Topics, message.Topic(name), settings.Topics[name].Aliases)
		}
	}
}
