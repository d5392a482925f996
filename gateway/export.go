package gateway

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/gateway/admin/api"
	"github.com/sluicemq/sluice/gateway/config"
)

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

// Export implements admin.Control. A secret becomes a variable, so that the file
// is refused until the operator has supplied it.
func (h control) Export() ([]byte, error) {
	h.mu.Lock()
	root, vhosts := h.config.root, slices.Sorted(maps.Keys(h.config.vhosts()))
	h.mu.Unlock()
	for key := range root.Keys() {
		if strings.HasPrefix(key, "x-") {
			root = root.Without(key) // its anchors have been written out
		}
	}
	var head strings.Builder
	used := map[string]int{}
	root = root.Rewritten(func(v config.Value) string {
		if shownValue(v) == v.Text {
			return v.Text
		}
		if head.Len() == 0 {
			head.WriteString("# Secrets are left out. Set these variables, or write the values in their place:\n")
		}
		name := "SECRET_" + notInVariable.ReplaceAllString(strings.ToUpper(strings.Join(v.Path, "_")), "_")
		if used[name]++; used[name] > 1 {
			name = fmt.Sprintf("%s__%d", name, used[name])
		}
		fmt.Fprintf(&head, "#   %s\n", name)
		return "${" + name + "}"
	})
	var left []string
	for _, host := range h.broker.Status().Hosts {
		notes, err := h.leftOut(host)
		if err != nil {
			return nil, err
		}
		left = append(left, notes...)
		if err := h.addDeclared(root, host); err != nil {
			return nil, err
		}
	}
	for _, vhost := range vhosts {
		if !h.broker.Serves(vhost) {
			fmt.Fprintf(&head, "# What clients have declared in %q is left out: ask the node that serves it.\n", vhost)
		}
	}
	file := append([]byte(head.String()), root.YAML()...)
	if len(left) > 0 {
		file = fmt.Appendf(file, "# A file cannot hold these. Their clients make them again, or else an operator must:\n#   %s\n", strings.Join(left, "\n#   "))
	}
	return file, nil
}

// leftOut describes what lasts in a virtual host but has no key in the file. What
// clients chose is quoted, so that each note is one line.
func (h control) leftOut(host broker.HostStatus) (notes []string, err error) {
	exchanges, err := h.broker.Exchanges(host.Name)
	selectors := map[message.Destination]string{}
	for _, x := range exchanges {
		for _, b := range x.Bindings {
			if b.Selector != "" {
				selectors[b.To] = fmt.Sprintf(", with the selector %q", b.Selector)
			}
		}
	}
	for _, d := range host.Destinations {
		if !d.Destination.IsQueue() || !d.Durable || d.Temporary || d.AutoDelete {
			continue
		}
		switch name, isSubscription := strings.CutPrefix(d.Destination.Key, message.SubscriptionPrefix); {
		case isSubscription:
			notes = append(notes, fmt.Sprintf("in %q, the durable subscription %q to %q%s", host.Name, name, d.Source, selectors[d.Destination]))
		case strings.HasPrefix(name, message.ReservedPrefix):
		case !writable(name):
			notes = append(notes, fmt.Sprintf("in %q, the queue %q, whose name a file cannot have", host.Name, name))
		case len(d.Arguments) > 0:
			var arguments []string
			for _, a := range d.Arguments {
				arguments = append(arguments, strconv.Quote(a.Name+"="+a.Value.String()))
			}
			notes = append(notes, fmt.Sprintf("in %q, the arguments of the queue %q: %s", host.Name, name, strings.Join(arguments, ", ")))
		}
	}
	return notes, err
}

// writable is false for a name that the file would refuse, or take for a pattern.
func writable(name string) bool {
	return !strings.HasPrefix(name, message.ReservedPrefix) && !strings.HasPrefix(name, "/") && !strings.Contains(name, "*")
}

// addDeclared adds the durable queues, exchanges and bindings that clients have made.
func (h control) addDeclared(root config.Section, host broker.HostStatus) error {
	exchanges, err := h.broker.Exchanges(host.Name)
	if err != nil || host.Err != nil {
		return errors.Join(err, host.Err)
	}
	path := func(kind, name string) []string { return pathOf(admin.Place{Kind: kind, VHost: host.Name, Name: name}) }
	lasting := map[message.Destination]bool{}
	for _, d := range host.Destinations {
		if name := d.Destination.Key; d.Destination.IsQueue() && d.Durable && !d.Temporary && !d.AutoDelete && writable(name) {
			if lasting[d.Destination] = true; !root.At(path(api.Queues, name)...).Present() {
				root.Set(config.Mapping(), path(api.Queues, name)...)
			}
		}
	}
	for _, x := range exchanges {
		lasting[message.Destination{Exchange: x.Name}] = x.Durable && !x.AutoDelete && writable(x.Name)
	}
	for _, x := range exchanges {
		at := path(api.Exchanges, x.Name)
		bindings := root.At(at...).Key("bindings").Items()
		for _, b := range x.Bindings {
			if b.Durable && lasting[b.To] {
				binding, err := exportBinding(b.BindingSettings)
				if err != nil {
					return err
				}
				bindings = append(bindings, binding)
			}
		}
		if !lasting[message.Destination{Exchange: x.Name}] || x.BuiltIn && len(bindings) == 0 {
			continue
		}
		if !root.At(at...).Present() {
			root.Set(exportExchange(x), at...)
		}
		if len(bindings) > 0 {
			root.Set(config.List(bindings...), append(at, "bindings")...)
		}
	}
	return nil
}

func exportExchange(x broker.ExchangeStatus) config.Section {
	settings := config.Mapping()
	settings.Set(config.Scalar(x.Type), "type")
	if x.Alternate != "" {
		settings.Set(config.Scalar(config.Escape(x.Alternate)), "alternate")
	}
	if x.Delayed {
		settings.Set(config.Scalar("true"), "delayed")
	}
	return settings
}

func exportBinding(b broker.BindingSettings) (config.Section, error) {
	settings := config.Mapping()
	settings.Set(config.Scalar(b.To.String()), "to")
	if b.Key != "" {
		settings.Set(config.Scalar(b.Key), "key")
	}
	if len(b.Arguments) > 0 {
		text, err := b.Arguments.MarshalJSON()
		if err != nil {
			return settings, err
		}
		arguments, err := config.ParseValue(text)
		if err != nil {
			return settings, err
		}
		settings.Set(arguments, "arguments")
	}
	return settings.Rewritten(func(v config.Value) string { return config.Escape(v.Text) }), nil
}
