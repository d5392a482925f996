package joram

import (
	"cmp"
	"math"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// addFlows makes the flows of a destination that is more than a queue or a topic.
func (c *converter) addFlows(d *destination) {
	class := d.get("className")
	handler := cmp.Or(d.property("acquisition.className").value, d.property("distribution.className").value)
	// An element such as AMQPAcquisitionQueue stands for its handler.
	handler = cmp.Or(handler, destinationElement.FindStringSubmatch(d.element.name)[1])
	switch strings.TrimSuffix(strings.ToLower(simpleName(cmp.Or(handler, class))), "async") {
	case "", "queue", "topic", "deadmqueue", "schedulerqueue":
	case "clusterqueue":
		c.Notef(d.at, "%s: becomes a plain queue, which shares its load among its consumers", d.subject)
	case "mailacquisition":
		c.mailIn(d)
	case "maildistribution":
		c.mailOut(d)
	case "urlacquisition", "collector":
		c.collector(d)
	case "monitoringacquisition", "monitoring":
		c.monitoring(d)
	case "ftpqueue":
		c.ftp(d)
	case "amqpacquisition":
		c.amqpIn(d)
	case "amqpdistribution":
		c.amqpOut(d)
	case "jmsacquisition", "restacquisition", "restacquisitionhandler", "restacquisitiondaemon":
		c.foreignIn(d)
	case "jmsdistribution", "restdistribution":
		c.distribute(d, c.foreignEnd(d)).Disabled = true
	case "proxyamqpacquisition", "proxyamqpdistribution":
		c.Notef(d.at, "%s: becomes a plain one, which AMQP clients use directly; bind it to an exchange under exchanges if they need one", d.subject)
	default:
		c.Notef(d.at, "%s: becomes a plain one, because the Java class %q has no counterpart", d.subject, cmp.Or(handler, class))
	}
	for _, f := range d.flows {
		c.AddFlow(d.at, "/", f.name, f.Node)
	}
}

// A flow waits here until it is complete enough to be checked.
type flow struct {
	*draft.Node
	name string
}

func (d *destination) newFlow(from, to *draft.Node) *draft.Node {
	f := flow{(&draft.Node{}).Set("from", from).Set("to", to), d.name}
	d.flows = append(d.flows, f)
	return f.Node
}

func farEnd(address string) *draft.Node { return (&draft.Node{}).Set("url", draft.Text(address)) }

// acquire makes a flow with the settings that all acquisitions share.
func (c *converter) acquire(d *destination, from *draft.Node) *draft.Node {
	f := d.newFlow(from, draft.Text(d.path))
	d.writable = nil
	if p := d.property("persistent"); p.value != "" {
		f.Set("persistent", draft.Bool(flag(p, true)))
	}
	if ttl, ok := c.duration(d.property("expiration"), time.Millisecond, d.subject); ok && ttl > 0 {
		f.Set("ttl", draft.Duration(ttl))
	}
	if n, ok := c.number(d.property("priority"), 9, d.subject); ok {
		f.Set("priority", draft.Int(n))
	}
	for _, pair := range [][2]string{{"msg", "unstored"}, {"pnd", "backlog"}} {
		high, hasHigh := c.number(d.property("acquisition.max_"+pair[0]), math.MaxInt32, d.subject)
		low, hasLow := c.number(d.property("acquisition.min_"+pair[0]), math.MaxInt32, d.subject)
		if !hasHigh && hasLow {
			high = 20 // Joram's default
		}
		if high > 0 {
			f.At(pair[1]).Set("high", draft.Int(high))
			if hasLow {
				f.At(pair[1]).Set("low", draft.Int(low))
			}
		}
	}
	return f
}

// poll makes the flow of a source that is polled: at a period or, with none, when a message triggers it.
func (c *converter) poll(d *destination, from *draft.Node) {
	f := c.acquire(d, from)
	period, _ := c.duration(d.property("acquisition.period"), time.Millisecond, d.subject)
	from.Set("every", draft.Duration(max(period, 0)))
	if period <= 0 {
		trigger := c.addSiblingQueue(d, ".requests")
		f.Set("trigger", draft.Text(trigger))
		d.writable = []string{trigger}
		c.Notef(d.at, "%s: requests to poll now go to %q, and their properties change nothing unless the flow lists them as overridable", d.subject, trigger)
	}
}

// addSiblingQueue adds a queue beside a destination that Joram used in both directions.
func (c *converter) addSiblingQueue(d *destination, suffix string) string {
	name := d.name + suffix
	for c.Get("queues").Get(name) != nil || c.aliases[name] != nil {
		name += "_"
	}
	c.At("queues", name)
	return "/queue/" + name
}

func (c *converter) distribute(d *destination, to *draft.Node) *draft.Node {
	f := d.newFlow(draft.Text(d.path), to)
	if period, ok := c.duration(d.property("period"), time.Millisecond, d.subject); ok && period > 0 {
		f.Set("retry", draft.Duration(period))
	}
	batch, async, asynch := d.property("distribution.batch"), d.property("distribution.async"), d.property("distribution.asynch")
	if flag(batch, false) || flag(async, false) || flag(asynch, false) {
		f.Set("order", draft.Literal("any"))
	}
	return f
}

func login(end *draft.Node, user, password string) {
	if user != "" {
		end.Set("user", draft.Text(user))
	}
	if password != "" {
		end.Set("password", draft.Text(password))
	}
}

func (c *converter) mailIn(d *destination) {
	u := &url.URL{Scheme: "pop3", Host: strings.TrimSpace(d.property("popServer").value)}
	from := farEnd(u.String())
	login(from, d.property("popUser").value, d.property("popPassword").value)
	c.AllowClear(d.at, d.subject, from, u)
	if flag(d.property("expunge"), false) {
		from.Set("after", draft.Literal("delete"))
	}
	c.poll(d, from)
	c.Notef(d.at, "%s: each mail now arrives once, as JSON, in place of Joram's MailMessage", d.subject)
}

func (c *converter) mailOut(d *destination) {
	to := farEnd("smtp://" + strings.TrimSpace(d.property("smtpServer").value))
	for _, pair := range [][2]string{{"from", "sender"}, {"to", "recipients"}, {"cc", "cc"}, {"bcc", "bcc"}, {"subject", "subject"}} {
		if value := strings.TrimSpace(d.property(pair[0]).value); value != "" {
			to.Set(pair[1], draft.Template(value))
		}
	}
	f := c.distribute(d, to)
	if selector := d.property("selector"); strings.TrimSpace(selector.value) != "" {
		f.Set("selector", draft.Text(selector.value))
		if d.kind == "queue" {
			c.Notef(selector.at, "%s: messages that the selector leaves stay in the queue", d.subject)
		}
	}
}

func (c *converter) collector(d *destination) {
	attribute := d.get("url")
	address := strings.TrimSpace(cmp.Or(d.property("collector.url").value, attribute))
	from := farEnd(address)
	if u, err := url.Parse(address); err == nil {
		switch folder, file := path.Split(cmp.Or(u.Path, u.Opaque)); u.Scheme {
		case "http", "https":
			from.Set("when", draft.Literal("always"))
		case "ftp", "file":
			u.Path, u.RawPath, u.Opaque = folder, "", ""
			if !path.IsAbs(folder) {
				u.Opaque = cmp.Or(folder, ".")
			}
			from = farEnd(u.String()).Set("pattern", draft.Text(globMarks.ReplaceAllString(strings.TrimSuffix(file, ";type=i"), `\$0`)))
			c.Notef(d.at, "%s: the file is taken when it has changed, not at every poll", d.subject)
		}
		if _, secret := u.User.Password(); secret && u.Scheme != "https" {
			c.AllowClear(d.at, d.subject, from, u)
		}
	}
	if p := d.property("collector.type"); p.value != "" && p.value != bytesMessage {
		c.Notef(p.at, "%s: collector.type is left out; the body is the document's bytes", d.subject)
	}
	c.poll(d, from)
}

// bytesMessage is Joram's Message.BYTES.
const bytesMessage = "5"

var (
	globMarks       = regexp.MustCompile(`[*?[\\]`)
	destinationBean = regexp.MustCompile(`^Joram#[\d*]+:(?:type=Destination,name=([^,]+)|name=([^,]+),type=Destination)$`)
	figures         = map[string]string{
		"*": "*", "PendingMessageCount": "ready", "DeliveredMessageCount": "pending", "NbMsgsReceiveSinceCreation": "enqueued",
		"NbMsgsDeliverSinceCreation": "delivered", "NbMsgsSentToDMQSinceCreation": "died",
	}
)

func (c *converter) monitoring(d *destination) {
	from := farEnd("metrics:")
	for _, p := range d.properties {
		if !strings.Contains(p.name, ":") {
			continue
		}
		p.read = true
		bean := destinationBean.FindStringSubmatch(p.name)
		if bean == nil {
			c.Notef(p.at, "%s: the bean %q is left out; a jolokia+http: flow reads the beans of a JVM", d.subject, p.name)
			continue
		}
		name := "/queue/" + bean[1] + bean[2]
		if topic := "/topic/" + bean[1] + bean[2]; c.byName[name] == nil && c.byName[topic] != nil {
			name = topic
		}
		for attribute := range strings.SplitSeq(p.value, ",") {
			attribute = strings.TrimSpace(attribute)
			// A topic has no counters of its own.
			if figure := figures[attribute]; figure == "" || strings.HasPrefix(name, "/topic/") && strings.HasPrefix(attribute, "NbMsgs") {
				c.Notef(p.at, "%s: %q of %q has no counterpart, and is left out", d.subject, attribute, name)
			} else {
				from.At("select").Include(name, figure)
			}
		}
	}
	c.poll(d, from)
	if from.Get("select") == nil {
		d.flows[0].Disabled = true
		c.Notef(d.at, "%s: its flow is written as a comment, because it would give its readers every figure; choose them with select", d.subject)
	} else {
		c.Notef(d.at, "%s: the figures are now the hub's, under its own names, and count from its start", d.subject)
	}
}

func (c *converter) ftp(d *destination) {
	folder := cmp.Or(d.property("path").value, "downloads")
	done := c.addSiblingQueue(d, ".done")
	to := farEnd("download:"+(&url.URL{Path: folder}).EscapedPath()).Set("destination", draft.Text(done))
	to.Include("hosts", "ftp.example.invalid")
	login(to, d.property("user").value, d.property("pass").value)
	d.newFlow(draft.Text(d.path), to).Set("order", draft.Literal("any")).Set("stopped", draft.Bool(true))
	d.readable = []string{done}
	c.Notef(d.at, "%s: its flow is stopped until you list under hosts the servers that messages may name; its consumers now read %q", d.subject, done)
}
