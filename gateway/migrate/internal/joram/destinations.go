package joram

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// destinationElement matches the elements that define a destination. The first group
// is its handler, if the name says that.
var destinationElement = regexp.MustCompile(`^(?:Destination|DMQueue|SchedulerQueue|(Collector|Monitoring|(?:JMS|AMQP|Rest)(?:Acquisition|Distribution))?(?:Queue|Topic))$`)

type destination struct {
	*element
	kind, name, path, subject, server string
	properties                        []*setting
	settings                          *draft.Node
	parent                            *destination
	flows                             []flow
	// readable and writable are what its readers and its writers are given.
	readable, writable []string
}

func (d *destination) property(name string) *setting { return readSetting(d.properties, name) }

// destination registers a queue or a topic. resolve does the rest, once all are known.
func (c *converter) destination(e *element) {
	d := &destination{element: e, kind: "queue", name: e.get("name"), server: cmp.Or(e.get("serverId"), "0")}
	if strings.HasSuffix(e.name, "Topic") || e.name == "Destination" && e.get("type") == "topic" {
		d.kind = "topic"
	}
	for _, jndi := range e.each("jndi") {
		d.name = cmp.Or(d.name, jndi.get("name"))
	}
	d.path, d.subject = "/"+d.kind+"/"+d.name, fmt.Sprintf("%s %q", d.kind, d.name)
	err := draft.CheckExact(d.name)
	if other := c.byName[d.path]; other != nil && other.server != d.server {
		err = fmt.Errorf("server %q has one of this name, and all the servers become one hub; rename one", other.server)
	}
	if err != nil {
		c.Notef(e.at, "%s: left out, because %v", d.subject, err)
		e.skip()
		return
	}
	d.properties, d.settings = e.properties(), c.At(d.kind+"s", d.name)
	d.readable, d.writable = []string{d.path}, []string{d.path}
	c.destinations = append(c.destinations, d)
	c.byName[d.path] = cmp.Or(c.byName[d.path], d)
}

func (c *converter) resolve(d *destination) {
	c.policy(d.element, d.properties, d.subject, d.settings)
	if n, ok := c.number(d.attribute("nbMaxMsg"), math.MaxInt32, d.subject); ok && n > 0 {
		d.settings.Set("max_messages", draft.Int(n))
		hasDeadLetters := d.settings.Get("dead_letter") != nil
		if !hasDeadLetters {
			hasDeadLetters = c.At("defaults", "dead_letter").Inline() != "off"
		}
		if hasDeadLetters {
			d.settings.Set("when_full", draft.Literal("dead-letter"))
		} else {
			c.Notef(d.at, "%s: refuses its senders when it is full, since it has no dmq", d.subject)
		}
	}
	if d.kind == "topic" {
		c.setParent(d, d.get("parent"))
	}
	for _, jndi := range d.each("jndi") {
		c.alias(d, jndi.at, jndi.get("name"))
	}
	c.addFlows(d)
}

func (c *converter) setParent(d *destination, name string) {
	if name == "" {
		return
	}
	parent, self := c.byName["/topic/"+name], c.byName[d.path]
	for above := parent; above != nil; above = above.parent {
		if above == self {
			c.Notef(d.at, "%s: the parent %q is left out, because the topic would be its own ancestor", d.subject, name)
			return
		}
	}
	if parent == nil {
		c.Notef(d.at, "%s: the parent %q is left out, because there is no such topic in the configuration", d.subject, name)
		return
	}
	self.parent = parent
	d.settings.Set("parent", draft.Text(parent.path)).Set("shared_with_parent", draft.Bool(true))
}

func (c *converter) alias(d *destination, at draft.Place, name string) {
	switch other := c.aliases[name]; {
	case name == d.name:
	case draft.CheckName(name) != nil || c.Get("queues").Get(name) != nil || other != nil && other.path != d.path:
		c.Notef(at, "%s: the JNDI name %q is left out, because it is taken or cannot be an alias", d.subject, name)
	default:
		c.aliases[name] = d
		d.settings.Include("aliases", name)
	}
}

func (c *converter) cluster(e *element) {
	c.Notef(e.at, "<%s>: its members become separate destinations that share no messages, and its JNDI name is left out; on one hub, have all clients use one of them", e.name)
	for _, member := range slices.Concat(e.each("Queue"), e.each("Topic")) {
		member.get("location")
		c.destination(member)
	}
	for _, part := range e.each("jndi") {
		part.skip()
	}
}

func (c *converter) clusterRights(e *element) {
	for _, d := range c.destinations {
		if slices.Contains(e.children, d.element) {
			c.rights(d, e)
		}
	}
	kind := "/queue/"
	if e.name == "ClusterTopic" {
		kind = "/topic/"
	}
	for _, member := range e.each("ClusterElement") {
		member.get("location")
		if name := member.get("name"); c.byName[kind+name] != nil {
			c.rights(c.byName[kind+name], e)
		} else {
			c.Notef(member.at, "<%s>: the member %q is not in the configuration", e.name, name)
		}
	}
}
