package gateway

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

type aliasKey struct{ VHost, Name string }

// checkAliases fills c.aliases, and sees to it that each name leads to one place.
func (c *Config) checkAliases() {
	c.aliases = map[aliasKey]message.Destination{}
	for vhost, settings := range c.vhosts() {
		add := func(kind string, d message.Destination, aliases []string) {
			for _, name := range aliases {
				at := c.root.At(spec.Place{Kind: kind, VHost: vhost, Name: d.Key}.Path()...).Key("aliases")
				alias := aliasKey{VHost: vhost, Name: name}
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
		settings.resolveFlows()
	}
}

// aliases returns those that messaging clients may use. One that is the destination's own name
// would only hide a namesake, and the hub's reserved names are for the API alone.
func (v vhostSettings) aliases() map[string]message.Destination {
	all := map[string]message.Destination{}
	add := func(d message.Destination, aliases []string) {
		for _, alias := range aliases {
			reserved := strings.HasPrefix(d.Key, message.ReservedPrefix) || strings.HasPrefix(alias, message.ReservedPrefix) || strings.HasPrefix(alias, "amq.")
			if alias != d.Key && !reserved {
				all[alias] = d
			}
		}
	}
	for name, q := range v.Queues {
		add(message.Queue(name), q.Aliases)
	}
	for name, topic := range v.Topics {
		add(message.Topic(name), topic.Aliases)
	}
	return all
}

// resolveFlows gives the flows real names, since one from a topic needs a subscription and one from a queue does not.
// A flow starts again when its alias comes to mean something else.
func (v vhostSettings) resolveFlows() {
	host := v.hostConfig("", nil)
	for _, f := range v.Flows {
		var ends []*message.Destination
		switch {
		case f == nil:
		case f.acquisition != nil:
			ends = append(ends, &f.acquisition.To, f.acquisition.Settings.Trigger)
		case f.distribution != nil:
			ends = append(ends, &f.distribution.From)
		}
		for _, d := range ends {
			if d != nil && host.Resolve(*d) != *d {
				*d = host.Resolve(*d)
				f.resolved += d.String() + "\n"
			}
		}
	}
}
