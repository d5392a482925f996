package spec

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

func aliasPlace(vhost, name string) Place { return Place{Kind: aliasKind, VHost: vhost, Name: name} }

// Alias returns the destination that has this alias.
func (s *Set) Alias(vhost, name string) (d message.Destination, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	d, found = s.aliases[aliasPlace(vhost, name)]
	return d, found
}

// AliasesOf returns a destination's aliases, in order.
func (s *Set) AliasesOf(vhost string, d message.Destination) []string {
	for _, kind := range []string{Queues, Topics} {
		definition := s.Find(Place{Kind: kind, VHost: vhost, Name: d.Key})
		if definition == nil {
			continue
		}
		if own, _, aliases := definition.destination(); own == d {
			return slices.Compact(slices.Sorted(slices.Values(aliases)))
		}
	}
	return nil
}

// clientAliases returns those of a queue's or a topic's aliases that messaging clients may use. d may be nil.
func (d *Definition) clientAliases() []string {
	if d == nil {
		return nil
	}
	to, _, aliases := d.destination()
	return slices.DeleteFunc(slices.Clone(aliases), func(alias string) bool { return !isForClients(alias, to) })
}

// isForClients is false for an alias that is the destination's own name, which would only hide
// another destination of that name. It is false for reserved names too, which are for the API alone.
func isForClients(alias string, d message.Destination) bool {
	reserved := strings.HasPrefix(d.Key, message.ReservedPrefix) || strings.HasPrefix(alias, message.ReservedPrefix) || strings.HasPrefix(alias, "amq.")
	return alias != d.Key && !reserved
}

// alias returns what an alias would stand for after the changes, or nil.
func (c *checker) alias(p Place) *message.Destination {
	if d, changed := c.aliases[p]; changed {
		return d
	}
	if d, found := c.set.aliases[p]; found {
		return &d
	}
	return nil
}

// moveAliases fills c.aliases, and sees to it that each leads to one destination.
func (c *checker) moveAliases() {
	var withAliases []*Definition
	for p, d := range c.changed {
		if old := c.set.byKind[p.Kind][p]; old != nil {
			_, _, aliases := old.destination()
			for _, name := range aliases {
				c.aliases[aliasPlace(p.VHost, name)] = nil
			}
		}
		if d == nil {
			continue
		}
		if _, _, aliases := d.destination(); len(aliases) > 0 {
			withAliases = append(withAliases, d)
		}
	}
	slices.SortFunc(withAliases, func(a, b *Definition) int { return a.Compare(b.Place) })
	for _, d := range withAliases {
		to, _, aliases := d.destination()
		for _, name := range aliases {
			p := aliasPlace(d.VHost, name)
			if other := c.alias(p); other != nil && *other != to {
				c.faultf(d.At.Key("aliases"), "%q is already an alias of %s", name, other)
			}
			c.aliases[p] = &to
		}
	}
}

func (c *checker) checkAliasNames(d *Definition) {
	to, _, aliases := d.destination()
	for _, name := range aliases {
		at := d.At.Key("aliases")
		switch {
		case strings.Contains(d.Name, "*"):
			c.faultf(at, "a pattern cannot have aliases")
		case name == "" || name[0] == '/' || len(name) > message.MaxNameLength:
			c.faultf(at, "an alias has 1 to %d bytes, and does not start with /", message.MaxNameLength)
		case to != message.Queue(name) && c.find(Place{Kind: Queues, VHost: d.VHost, Name: name}) != nil:
			c.faultf(at, "%q is the name of a queue", name)
		}
	}
}

// resolve returns the destination that the broker would take d for.
func (c *checker) resolve(vhost string, d message.Destination) message.Destination {
	meant := c.alias(aliasPlace(vhost, d.Key))
	if meant == nil || !isForClients(d.Key, *meant) {
		return d
	}
	part := emptyHost()
	part.Aliases[d.Key] = *meant
	if topic := c.find(Place{Kind: Topics, VHost: vhost, Name: d.Key}); topic != nil {
		topic.addTo(&part, noChains)
	}
	return part.Resolve(d)
}
