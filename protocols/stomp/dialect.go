package stomp

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// headers reads a frame's optional headers, each under any of its names, and
// keeps the first fault.
type headers struct {
	*wire.Frame
	fault error
}

func (h *headers) flag(fallback bool, names ...string) bool {
	value, err := h.Find(names...).Bool(fallback)
	h.fault = cmp.Or(h.fault, err)
	return value
}

func (h *headers) number(fallback int, least int64, names ...string) int {
	header := h.Find(names...)
	if header.Value == "" {
		return fallback
	}
	value, err := header.Int(least, math.MaxInt32)
	h.fault = cmp.Or(h.fault, err)
	return int(value)
}

// subscribeOptions reads a SUBSCRIBE in any dialect.
func (c *connection) subscribeOptions(f *wire.Frame, source message.Destination) (broker.SubscribeOptions, error) {
	h := headers{Frame: f}
	options := broker.SubscribeOptions{
		Source:    source,
		Prefetch:  h.number(c.server.Settings.Prefetch, 0, "prefetch-count", "activemq.prefetchSize"),
		Priority:  h.number(0, math.MinInt32, "x-priority", "activemq.priority"),
		Exclusive: h.flag(false, "exclusive"),
		Standby:   h.flag(false, "activemq.exclusive"),
		NoLocal:   h.flag(false, "no-local", "activemq.noLocal"),
		Pull:      h.number(0, 0, broker.PullProperty),
		Browse:    h.flag(false, "browser"),
	}
	switch mode := f.Get("ack"); mode {
	case "", "auto":
		options.AutoAck = true
	case "client":
		options.Cumulative = true
	case "client-individual":
	default:
		return options, fmt.Errorf("header ack is %.40q; it must be auto, client or client-individual", mode)
	}
	var err error
	if options.Selector, err = selector.Parse(f.Get("selector")); err != nil {
		return options, err
	}
	if text := f.Get(broker.OffsetProperty); text != "" {
		if options.From, err = broker.ParseOffset(text); err != nil {
			return options, fmt.Errorf("header %s: %w", broker.OffsetProperty, err)
		}
	}
	if h.fault != nil || source.IsQueue() {
		return options, h.fault
	}
	identity, err := c.identity(f, f.Get("destination"))
	options.Name, options.Durable, options.Shared = identity.name, identity.durable, identity.shared
	return options, err
}

// An identity is how a subscription to a topic or an exchange outlives a consumer
// or is shared by several. The zero value is an ordinary, private subscription.
type identity struct {
	name            string
	durable, shared bool
}

// identity reads the headers that name a subscription, on SUBSCRIBE and UNSUBSCRIBE.
func (c *connection) identity(f *wire.Frame, destination string) (identity, error) {
	// ActiveMQ's, Artemis's, and the older spellings of each.
	name := f.Find("activemq.subscriptionName", "durable-subscription-name", "activemq.subcriptionName", "durable-subscriber-name").Value
	switch {
	case name != "" && c.clientID != "":
		return identity{name: joinName(c.clientID, ":", name), durable: true}, nil
	case name != "": // With no client id to own it, it is shared, as in JMS 2.
		return identity{name: name, durable: true, shared: true}, nil
	}

	// RabbitMQ's, where persistent:true once stood for both of the others.
	h := headers{Frame: f}
	older := h.flag(false, "persistent")
	named := h.flag(older, "durable")
	found := identity{name: f.Get("x-queue-name"), durable: !h.flag(!older, "auto-delete") && named, shared: true}
	switch id := f.Get("id"); {
	case h.fault != nil || found.name != "":
		return found, h.fault
	case !named || isQueue(destination):
		return identity{}, nil
	case id == "" || destination == "":
		return identity{}, errors.New("a durable subscription is named by the headers id and destination; give both")
	default:
		found.name = joinName(id, "@", strings.TrimPrefix(destination, "/topic/"))
		return found, nil
	}
}

func isQueue(destination string) bool {
	return destination != "" && !strings.HasPrefix(destination, "/topic/") && !strings.HasPrefix(destination, "/exchange/")
}

var nameEscapes = strings.NewReplacer("%", "%25", ":", "%3A", "@", "%40")

// joinName makes a name that operators can read, and that no other parts give.
func joinName(first, separator, second string) string {
	name := nameEscapes.Replace(first) + separator + second
	if len(message.SubscriptionPrefix)+len(name) > message.MaxNameLength {
		return fmt.Sprintf("%.40s~%x", name, sha256.Sum256([]byte(name)))
	}
	return name
}
