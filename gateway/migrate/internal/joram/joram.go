// Package joram converts Joram's platform configuration, a3servers.xml, and its
// administration scripts, joramAdmin.xml. It is not API.
package joram

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// everyone is the group that holds the free rights.
const everyone = "everyone"

type converter struct {
	*draft.Draft
	// logins are by the name that a script has for the user.
	logins       map[string]string
	destinations []*destination
	byName       map[string]*destination // by /queue/NAME or /topic/NAME
	aliases      map[string]*destination
	amqp         []connection
}

// Convert adds the files' definitions to a draft.
func Convert(d *draft.Draft, files []draft.File) error {
	c := &converter{Draft: d, logins: map[string]string{}, byName: map[string]*destination{}, aliases: map[string]*destination{}}
	var roots, all []*element
	for _, file := range files {
		root, err := c.parse(file)
		if err != nil {
			return err
		}
		found := statements(root)
		unknown := len(root.children) == 0
		if len(root.children) == 1 && !root.children[0].read {
			unknown = c.handlerFor(root.children[0]) == nil
		}
		if unknown {
			return root.at.Errorf("this has no <config> or <JoramAdmin>; expected a3servers.xml or joramAdmin.xml")
		}
		roots, all = append(roots, root), append(all, found...)
	}
	// Joram discards a dead letter unless a queue is set for it.
	d.At("defaults").Set("dead_letter", draft.Literal("off"))
	for stage := range stages {
		for _, e := range all {
			if p := c.handlerFor(e); p != nil && p.stage == stage {
				e.read = true
				p.run(e)
			}
		}
	}
	for _, dest := range c.destinations {
		c.resolve(dest)
	}
	for _, dest := range c.destinations {
		c.rights(dest, dest.element)
		c.unreadProperties(dest.properties, dest.subject)
	}
	for _, e := range all {
		if strings.HasPrefix(e.name, "Cluster") && e.read {
			c.clusterRights(e)
		}
	}
	if users := d.Get("users"); users != nil && d.Get("groups") != nil {
		for _, name := range users.Keys() {
			users.Get(name).Include("groups", everyone)
		}
	}
	for _, root := range roots {
		c.unread(root)
	}
	return nil
}

// statements returns what is inside a file's roots, or the elements of a fragment.
func statements(file *element) []*element {
	var found []*element
	for _, e := range file.children {
		if e.name != "config" && e.name != "JoramAdmin" {
			found = append(found, e)
			continue
		}
		e.read = true
		e.get("name")
		found = append(found, e.children...)
	}
	return found
}

// Statements run in stages, so that the order of the files does not matter.
const (
	platformStage = iota
	destinationStage
	userStage // which names dead message queues
	stages
)

type handler struct {
	stage int
	run   func(*element)
}

// handlerFor returns nil for an unknown statement.
func (c *converter) handlerFor(e *element) *handler {
	switch name := e.name; {
	case name == "server":
		return &handler{platformStage, c.server}
	case name == "service":
		return &handler{platformStage, c.service}
	case name == "property":
		return &handler{platformStage, c.property}
	case name == "domain" || name == "cluster":
		return &handler{platformStage, c.leftOut("all the servers become one hub")}
	case name == "AMQPBridgeConnection":
		return &handler{platformStage, func(e *element) { e.get("serverId"); c.amqpConnections(e.at, e.get("urls")) }}
	case name == "JMSBridgeConnection":
		return &handler{platformStage, c.leftOut(noJMS)}
	case name == "InitialContext":
		return &handler{platformStage, c.leftOut(noJNDI)}
	case name == "ClusterCF" || strings.HasSuffix(name, "ConnectionFactory"):
		return &handler{platformStage, c.leftOut("there is no Java JMS client; its JNDI name, properties and interceptors go with it")}
	case name == "Cluster" || name == "ClusterQueue" || name == "ClusterTopic":
		return &handler{destinationStage, c.cluster}
	case destinationElement.MatchString(name):
		return &handler{destinationStage, func(e *element) { c.destination(e) }}
	case name == "Server":
		return &handler{userStage, c.serverDefaults}
	case name == "User":
		return &handler{userStage, c.user}
	case strings.HasSuffix(name, "AdminModule"):
		return &handler{userStage, c.adminModule}
	}
	return nil
}

const (
	noJMS  = "a JMS provider is reached over AMQP or STOMP here, not through JNDI and its Java client"
	noJNDI = "there is no JNDI server; clients name destinations directly"
)

func (c *converter) leftOut(reason string) func(*element) {
	return func(e *element) {
		var name string
		name = e.get("name")
		if name != "" {
			name = fmt.Sprintf(" %q", name)
		}
		c.Notef(e.at, "<%s>%s: left out, because %s", e.name, name, reason)
		e.skip()
	}
}

// number reports false for a setting that is absent, negative as Joram writes
// "not set", or faulty.
func (c *converter) number(s *setting, most int64, subject string) (int64, bool) {
	if s.value == "" {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.TrimSpace(s.value), 10, 64)
	if err != nil || n > most {
		c.Notef(s.at, "%s: %s is left out, because %q is not a whole number up to %d", subject, s.name, s.value, most)
		return 0, false
	}
	return n, n >= 0
}

func (c *converter) duration(s *setting, unit time.Duration, subject string) (time.Duration, bool) {
	n, ok := c.number(s, int64(draft.MaxSpan/unit), subject)
	return time.Duration(n) * unit, ok
}

// flag reads a setting as Java does, to which all but true is false.
func flag(s *setting, absent bool) bool {
	return strings.EqualFold(strings.TrimSpace(cmp.Or(s.value, strconv.FormatBool(absent))), "true")
}

// policy carries over the dead-letter settings of a server, a user or a destination.
func (c *converter) policy(e *element, properties []*setting, subject string, into *draft.Node) {
	if n, ok := c.number(e.attribute("threshold"), math.MaxUint16, subject); ok && n > 0 {
		into.Set("max_deliveries", draft.Int(n))
	}
	if delay, ok := c.duration(readSetting(properties, "redeliveryDelay"), time.Second, subject); ok {
		into.Set("redelivery_delay", draft.Duration(delay))
	}
	name := e.get("dmq")
	if name == "" {
		return
	}
	if err := draft.CheckExact(name); err != nil {
		c.Notef(e.at, "%s: dead letters go to /queue/dead in place of %q, because %v", subject, name, err)
		name = "dead"
	} else if c.byName["/queue/"+name] == nil {
		c.Notef(e.at, "%s: its dmq %q is not in these files, so only administrators can read it", subject, name)
	}
	into.Set("dead_letter", draft.Text("/queue/"+name))
	into.Include("dead_letter_on", "not_writable", "destination_deleted", "deleted")
	c.At("defaults").Set("joram_errors", draft.Bool(true))
}

// serverDefaults makes one server's defaults those of the hub.
func (c *converter) serverDefaults(e *element) {
	subject := fmt.Sprintf("server %q", cmp.Or(e.get("serverId"), "0"))
	given := &draft.Node{}
	c.policy(e, nil, subject, given)
	for _, key := range given.Keys() {
		c.setDefault(e.at, subject, key, given.Get(key))
	}
}

func (c *converter) setDefault(at draft.Place, subject, key string, value *draft.Node) {
	if old := c.At("defaults").Get(key); old == nil || old.Inline() == "off" {
		c.At("defaults").Set(key, value)
	} else if old.Inline() != value.Inline() {
		c.Notef(at, "%s: its default %s, %s, is left out, because the hub has one already", subject, key, value.Inline())
	}
}
