package joram

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// simpleName returns a Java class's name without its package.
func simpleName(class string) string {
	return strings.TrimSpace(class[strings.LastIndexByte(class, '.')+1:])
}

func (c *converter) server(e *element) {
	if id, name, host := e.get("id"), e.get("name"), e.get("hostname"); id != "0" || !draft.Loopback(host) {
		c.Notef(e.at, "server %q on %q: becomes part of the one hub, which listens on loopback until it is served with --host", cmp.Or(name, id), host)
	}
	for _, p := range e.each("property") {
		c.property(p)
	}
	for _, s := range e.each("service") {
		c.service(s)
	}
	for _, n := range e.each("network") {
		c.leftOut("all the servers become one hub")(n)
	}
}

func (c *converter) property(e *element) {
	p := &setting{at: e.at, name: e.get("name"), value: e.get("value")}
	switch p.name {
	case "joram.jms.redeliveryDelay":
		if delay, ok := c.duration(p, time.Second, "the platform"); ok {
			c.setDefault(e.at, "the platform", "redelivery_delay", draft.Duration(delay))
		}
	case "Transaction":
		c.Notef(e.at, "the platform: the storage %q is left out, because a hub always keeps persistent messages in its own journal", simpleName(p.value))
	default:
		c.unreadProperties([]*setting{p}, "the platform")
	}
}

func (c *converter) service(e *element) {
	class, args := e.get("class"), e.get("args")
	subject := fmt.Sprintf("service %q", simpleName(class))
	reason := "it has no counterpart"
	switch words := strings.Fields(args); simpleName(class) {
	case "ConnectionManager":
		if len(words) == 0 {
			return
		}
		if len(words) == 2 && !strings.Contains(words[0], ":") {
			c.administrator(e.at, words[0], words[1])
			return
		}
		reason = "its arguments are not a plain name and password; add an administrator under users"
	case "AmqpConnectionService":
		c.amqpConnections(e.at, cmp.Or(strings.TrimSpace(args), defaultAMQP))
		return
	case "AMQPService":
		if port, ok := c.number(&setting{at: e.at, name: "the port", value: cmp.Or(args, "5672")}, math.MaxUint16, subject); ok {
			c.At("listen").Include("amqp", fmt.Sprint("localhost:", port))
			c.Notef(e.at, "%s: listens on loopback only, until its address under listen is changed", subject)
		}
		return
	case "TcpProxyService", "SSLTcpProxyService":
		reason = "Joram's own protocol is not spoken; clients connect over STOMP or AMQP"
	case "JndiServer", "DistributedJndiServer":
		reason = noJNDI
	case "JMSConnectionService":
		reason = noJMS
	}
	c.Notef(e.at, "%s: left out, because %s", subject, reason)
}

const defaultAMQP = "amqp://localhost:5672/"

// A connection is a far AMQP broker that the bridges use.
type connection struct {
	name string
	url  *url.URL
}

func (c *converter) amqpConnections(at draft.Place, urls string) {
	for i, text := range strings.Fields(urls) {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "amqp" && u.Scheme != "amqps" || u.Host == "" {
			c.Notef(at, "AMQP connections: item %d is left out, because it is not an AMQP URL", i+1)
			continue
		}
		options := u.Query()
		for option := range options {
			if option != "name" {
				c.Notef(at, "AMQP connections: the option %q has no counterpart, and is left out", option)
			}
		}
		u.RawQuery, u.ForceQuery = "", false
		if !slices.ContainsFunc(c.amqp, func(known connection) bool { return known.url.String() == u.String() }) {
			c.amqp = append(c.amqp, connection{cmp.Or(options.Get("name"), u.Hostname()), u})
		}
	}
}
