package joram

import (
	"cmp"
	"net"
	"strings"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// amqpEnd returns a far queue that is reached by any of some connections.
func (c *converter) amqpEnd(d *destination, connections ...connection) *draft.Node {
	end := &draft.Node{}
	if len(connections) == 0 {
		end.Set("url", draft.Text(defaultAMQP))
		c.Notef(d.at, "%s: its flow is written as a comment, because these files name no AMQP connection; give a3servers.xml too, or set its url", d.subject)
	}
	for _, far := range connections {
		if len(connections) == 1 {
			end.Set("url", draft.Text(far.url.String()))
		} else {
			end.Include("urls", far.url.String())
		}
		if _, secret := far.url.User.Password(); secret && far.url.Scheme == "amqp" {
			c.AllowClear(d.at, d.subject, end, far.url)
		}
	}
	foreign := d.get("foreign")
	end.Set("queue", draft.Text(cmp.Or(d.property("amqp.QueueName").value, foreign)))
	durable := flag(d.property("amqp.Queue.DeclareDurable"), true)
	autoDelete := flag(d.property("amqp.Queue.DeclareAutoDelete"), false)
	if flag(d.property("amqp.Queue.DeclarePassive"), true) {
		d.property("amqp.Queue.DeclareExclusive")
		return end.Set("declare", draft.Literal("passive"))
	}
	if !durable {
		end.Set("durable", draft.Bool(false))
	}
	if autoDelete {
		end.Set("auto_delete", draft.Bool(true))
	}
	return end
}

// amqpIn makes a flow from each connection, since Joram consumes from them all.
func (c *converter) amqpIn(d *destination) {
	if len(c.amqp) == 0 {
		c.acquire(d, c.amqpEnd(d)).Disabled = true
	}
	for i, far := range c.amqp {
		from := c.amqpEnd(d, far)
		if flag(d.property("amqp.Queue.DeclareExclusive"), false) && from.Get("declare") == nil {
			from.Set("exclusive", draft.Bool(true))
		}
		c.acquire(d, from)
		if len(c.amqp) > 1 {
			d.flows[i].name += "-" + far.name
		}
	}
}

func (c *converter) amqpOut(d *destination) {
	c.distribute(d, c.amqpEnd(d, c.amqp...)).Disabled = len(c.amqp) == 0
}

// foreignEnd sketches the far end of a JMS or REST bridge. Neither way in exists here,
// and the files do not say which others the far broker has.
func (c *converter) foreignEnd(d *destination) *draft.Node {
	host := cmp.Or(strings.TrimSpace(d.property("rest.host").value), "broker.example.invalid")
	end := farEnd("stomp://" + net.JoinHostPort(host, "61613"))
	login(end, d.property("rest.user").value, d.property("rest.pass").value)
	name := cmp.Or(d.property("jms.DestinationName").value, d.property("jms.destination").value, d.get("foreign"))
	c.Notef(d.at, "%s: its flow is written as a comment, to be given the far broker's STOMP or AMQP 1.0 address and its own name for %q", d.subject, name)
	return end.Set("destination", draft.Template("/"+d.kind+"/"+name))
}

func (c *converter) foreignIn(d *destination) {
	from := c.foreignEnd(d)
	for _, pair := range [][2]string{{"jms.Selector", "selector"}, {"jms.DurableSubscriptionName", "subscription"}} {
		if value := d.property(pair[0]).value; value != "" {
			from.Set(pair[1], draft.Text(value))
		}
	}
	c.acquire(d, from).Disabled = true
}
