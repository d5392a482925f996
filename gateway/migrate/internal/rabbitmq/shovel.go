package rabbitmq

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// A side is the source or the destination of a shovel.
type side struct {
	protocol                      string
	urls                          []*url.URL
	queue, exchange, key, address string
	hasKey                        bool
}

// direct reports whether the URL has no host, which to a shovel means its own broker.
func (s side) direct() bool { return s.protocol == "local" || s.urls[0].Host == "" }

// onLocalhost reports whether the URL is very likely that of the shovel's own broker.
func (s side) onLocalhost() bool {
	u := s.urls[0]
	return s.protocol == "amqp091" && draft.Loopback(u.Hostname()) && slices.Contains([]string{"", "5672", "5671"}, u.Port())
}

// A shovel is one that is being turned into a flow.
type shovel struct {
	*converter
	name, subject string
	entry, body   *value
}

func (c *converter) shovel(entry *value, name string) {
	_, subject := c.locate(entry, "shovel", name)
	s := shovel{c, name, subject, entry, c.typed(entry, "value", object)}
	if err := s.convert(); err != nil {
		s.body.skip()
		c.Notef(entry.at, "%s: left out, because %v", subject, err)
	}
	c.unread(s.body, subject)
	c.unread(entry, subject)
}

func (s shovel) side(prefix string) (side, error) {
	get := func(key string) string { return s.text(s.body, prefix+"-"+key) }
	read := side{
		protocol: cmp.Or(get("protocol"), "amqp091"), queue: get("queue"), exchange: get("exchange"), key: get("exchange-key"),
		address: get("address"), hasKey: s.body.get(prefix+"-exchange-key") != nil,
	}
	if !slices.Contains([]string{"amqp091", "amqp10", "local"}, read.protocol) {
		return read, fmt.Errorf("the protocol %q has no counterpart", read.protocol)
	}
	for _, text := range s.texts(s.body, prefix+"-uri") {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "amqp" && u.Scheme != "amqps" {
			return read, fmt.Errorf("its %s-uri is not an AMQP URL", prefix)
		}
		read.urls = append(read.urls, u)
	}
	if len(read.urls) == 0 {
		return read, fmt.Errorf("it has no %s-uri", prefix)
	}
	if read.queue+read.exchange+read.address == "" {
		return read, fmt.Errorf("it has no %s-queue or %[1]s-exchange, and a flow needs one", prefix)
	}
	return read, nil
}

func (s shovel) convert() error {
	from, err := s.side("src")
	if err != nil {
		return err
	}
	to, err := s.side("dest")
	if err != nil {
		return err
	}
	outward, inward := from.direct(), to.direct()
	if !outward && !inward {
		outward, inward = from.onLocalhost(), to.onLocalhost()
		if outward != inward {
			s.Notef(s.entry.at, "%s: its end on localhost is taken to be this broker", s.subject)
		}
	}
	near := from
	switch {
	case outward && inward:
		return errors.New("both its ends are on this broker, and a flow has a far one; use a binding")
	case !outward && !inward:
		return errors.New("neither of its ends is on this broker; make two flows with a queue between them")
	case inward:
		near = to
	}
	h := s.host(strings.TrimPrefix(near.urls[0].Path, "/"), s.entry, s.subject)
	if h == nil || near.address != "" {
		return errors.New("its local end is not a queue or an exchange of this hub")
	}
	flow := &draft.Node{}
	if inward {
		err = s.inward(flow, h, from, to)
	} else {
		err = s.outward(flow, h, from, to)
	}
	if err != nil {
		return err
	}
	if mode := s.text(s.body, "ack-mode"); mode != "" && mode != "on-confirm" {
		s.Notef(s.entry.at, "%s: ack-mode %q is left out, because a flow always waits for the confirm", s.subject, mode)
	}
	for _, v := range s.body.all() {
		if strings.HasSuffix(v.key, "delete-after") {
			v.read = true
			if v.text != "never" {
				flow.Set("stopped", draft.Bool(true))
				s.Notef(v.at, "%s: its flow is stopped, because it would not end by itself as %q says", s.subject, v.key)
			}
		}
		// Switches that add headers say nothing while they are off.
		v.read = v.read || strings.Contains(v.key, "add-") && v.text == "false"
	}
	s.AddFlow(s.entry.at, h.name, s.name, flow)
	return nil
}

func (s shovel) inward(flow *draft.Node, h *host, from, to side) error {
	target := message.Queue(to.queue)
	if to.queue == "" {
		target = message.Destination{Exchange: to.exchange, Key: to.key}
		switch kind := h.types[to.exchange]; {
		case !h.exchanges[to.exchange] || strings.Contains(to.exchange, "/"):
			return fmt.Errorf("no destination stands for the exchange %q", to.exchange)
		case !to.hasKey && kind != "fanout" && kind != "headers":
			return errors.New("it keeps each message's routing key, and a flow sends them all with one; make a flow for each key")
		}
	}
	far := s.far(from)
	if from.queue == "" && from.exchange != "" {
		far.Set("exchange", draft.Text(from.exchange)).Set("routing_key", draft.Text(from.key))
	}
	if n := s.count("src-prefetch-count", "prefetch-count"); n > 0 {
		far.Set("prefetch", draft.Int(n))
	}
	flow.Set("from", far).Set("to", draft.Text(target.String()))
	return nil
}

func (s shovel) outward(flow *draft.Node, h *host, from, to side) error {
	queue := from.queue
	if queue == "" {
		// A shovel binds a queue of its own, and so does its flow.
		queue = "shovel." + s.name
		if _, taken := h.queues[queue]; taken || draft.CheckExact(queue) != nil || !h.exchanges[from.exchange] {
			return fmt.Errorf("the queue %q cannot be made and bound to %q", queue, from.exchange)
		}
		s.In(h.name).At("queues", queue)
		s.exchange(h, from.exchange).At("bindings").Append((&draft.Node{}).Set("to", draft.Text("/queue/"+queue)).Set("key", draft.Text(from.key)))
		s.Notef(s.entry.at, "%s: takes its messages from the new queue %q, where they wait while the far broker is away", s.subject, queue)
	}
	far := s.far(to)
	if to.queue == "" && to.exchange != "" {
		// A shovel drops what the exchange routes nowhere.
		far.Set("exchange", draft.Text(to.exchange)).Set("mandatory", draft.Bool(false))
		if to.hasKey {
			far.Set("routing_key", draft.Template(to.key))
		}
	}
	if n := s.count("src-prefetch-count", "prefetch-count"); n > 0 {
		far.Set("window", draft.Int(n))
	}
	flow.Set("from", draft.Text("/queue/"+queue)).Set("to", far)
	if n := s.count("reconnect-delay"); n > 0 {
		flow.Set("retry", draft.Duration(time.Duration(n)*time.Second))
	}
	return nil
}

// count returns the first of these keys that is a small positive number, and leaves any other unread.
func (s shovel) count(keys ...string) int64 {
	for _, v := range s.body.all() {
		if n, err := strconv.ParseInt(v.text, 10, 17); err == nil && n > 0 && slices.Contains(keys, v.key) {
			v.read = true
			return n
		}
	}
	return 0
}

func (s shovel) far(end side) *draft.Node {
	far := &draft.Node{}
	for _, u := range end.urls {
		for _, option := range slices.Sorted(maps.Keys(u.Query())) {
			s.Notef(s.entry.at, "%s: the URL's option %q is left out; certificates go in ca_file, cert_file and key_file", s.subject, option)
		}
		clean := *u
		clean.RawQuery = ""
		if end.protocol == "amqp10" {
			clean.Scheme = strings.Replace(u.Scheme, "amqp", "amqp10", 1)
		}
		if len(end.urls) == 1 {
			far.Set("url", draft.Text(clean.String()))
		} else {
			far.Include("urls", clean.String())
		}
		if _, secret := u.User.Password(); secret && u.Scheme == "amqp" {
			s.AllowClear(s.entry.at, s.subject, far, u)
		}
	}
	if end.queue != "" {
		far.Set("queue", draft.Text(end.queue))
	}
	if end.address != "" {
		far.Set("destination", draft.Text(end.address))
	}
	return far
}
