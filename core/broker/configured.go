package broker

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// applyNames makes the queues, exchanges and bindings that the configuration
// names. Its bindings are not journalled, so that removing one removes it.
func (h *host) applyNames() {
	for name := range h.own.Queues {
		if !strings.Contains(name, "*") {
			h.ownQueue(name)
		}
	}
	for _, b := range h.fromFile {
		h.unlink(b)
	}
	h.fromFile = nil
	for name, settings := range h.own.Exchanges {
		h.ownExchange(name, settings)
	}
	for name, settings := range h.own.Exchanges {
		for _, each := range settings.Bindings {
			b := &binding{source: h.exchanges[name], key: each.Key, arguments: each.Arguments, trusted: true, fromFile: true}
			if each.To.IsQueue() {
				b.queue = h.ownQueue(each.To.Key)
			} else {
				b.exchange = h.exchanges[each.To.Exchange]
			}
			// HostConfig.Validate has seen the router accept it.
			if b.source.bindings[b.identify()] == nil && h.link(b) == nil {
				h.fromFile = append(h.fromFile, b)
			}
		}
	}
}

func (h *host) fileNames(q *line) bool {
	_, named := h.own.Queues[q.name]
	return named
}

// fileGives reports whether the queue's own settings have a value for each of these arguments that the hub acts on.
func (h *host) fileGives(q *line, arguments message.Properties) bool {
	own := h.own.Queues[q.name].Arguments
	return len(own) > 0 && !slices.ContainsFunc(arguments, func(argument message.Property) bool {
		_, given := own.Get(argument.Name)
		return !given && slices.Contains(queueArguments, argument.Name)
	})
}
