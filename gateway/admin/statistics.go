package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
)

const maxProblems = 100

// Resolve returns the destination that has this alias, or else this name.
func (h *Hub) Resolve(vhost, name string) (message.Destination, error) {
	if d, found := h.Definitions.Alias(vhost, name); found {
		return d, nil
	}
	return message.ParseDestination(name)
}

// OfDestination is embedded in the input of the routes of one destination.
type OfDestination struct {
	InVHost
	Name string `query:"name" required:"true" example:"/queue/orders" doc:"A name or an alias."`
}

type samplesInput struct {
	InHub
	Destination string `query:"destination" doc:"A name or an alias; by default, the sum of all."`
}

func (s *Server) registerStatistics(routes huma.API) {
	show(routes, "get-overview", "/overview", "Show the whole hub's sums and health", s.overview)
	show(routes, "list-destinations", "/destinations", "List a virtual host's queues, subscriptions and topics", func(c *call, in *InVHost) ([]api.Statistics, error) {
		host, err := c.host(in.VHost)
		return s.statistics(host), err
	})
	huma.Register(routes, huma.Operation{
		OperationID: "get-destination", Method: http.MethodGet, Path: "/destination", Summary: "Look a destination up by name or alias",
		Description: "A user who may read or write it gets its name and figures; a monitor also gets what is attached to it.",
	}, func(ctx context.Context, in *OfDestination) (*answer[api.Detail], error) {
		detail, err := s.lookUp(callOf(ctx), in)
		return &answer[api.Detail]{detail}, problemOf(err)
	})
	show(routes, "get-samples", "/samples", "Show the last 15 minutes of backlog and rates", func(c *call, in *samplesInput) (api.Samples, error) {
		if c.gathers() && in.VHost == "" && in.Destination == "" {
			return c.wholeSamples()
		}
		of := subject{vhost: in.VHost}
		if in.Destination != "" {
			var err error
			of.vhost = cmp.Or(in.VHost, broker.DefaultHost)
			if of.destination, err = c.hub.Resolve(of.vhost, in.Destination); err != nil {
				return api.Samples{}, invalid("destination", err)
			}
		}
		return s.sampler.chart(of), c.needHost(in.VHost)
	})
}

func (c *call) host(name string) (broker.HostStatus, error) {
	for _, host := range c.hub.Broker.Status().Hosts {
		if host.Name == name {
			return host, host.Err
		}
	}
	return broker.HostStatus{}, Refuse(http.StatusNotFound, "there is no virtual host %q", name)
}

func (c *call) sees(vhost string, d message.Destination) bool {
	return c.user.Monitor() || c.user.Can(access.Read, vhost, d) || c.user.Can(access.Write, vhost, d)
}

func find(host broker.HostStatus, d message.Destination) (broker.DestinationStatus, bool) {
	i := slices.IndexFunc(host.Destinations, func(each broker.DestinationStatus) bool { return each.Destination == d })
	if i < 0 {
		return broker.DestinationStatus{}, false
	}
	return host.Destinations[i], true
}

func countsOf(d broker.DestinationStatus) api.Counts { return plus(api.Counts{}, d) }

func plus(c api.Counts, d broker.DestinationStatus) api.Counts {
	return api.Counts{
		Messages: c.Messages + d.Ready + d.Pending + d.Delayed, Ready: c.Ready + d.Ready, Pending: c.Pending + d.Pending + d.Delayed,
		Unacknowledged: c.Unacknowledged + d.Pending, Delayed: c.Delayed + d.Delayed, InTransaction: c.InTransaction + d.InTransaction,
		Bytes: c.Bytes + d.Bytes, Consumers: c.Consumers + d.Consumers,
	}
}

// sumOf leaves out the topics, whose subscriptions hold their messages.
func sumOf(hosts ...broker.HostStatus) (sum api.Counts) {
	for _, host := range hosts {
		for _, d := range host.Destinations {
			if d.Destination.IsQueue() {
				sum = plus(sum, d)
			}
		}
	}
	return sum
}

func plusTotals(t api.Totals, d broker.Totals) api.Totals {
	return api.Totals{
		Enqueued: t.Enqueued + d.Enqueued, EnqueuedBytes: t.EnqueuedBytes + d.EnqueuedBytes, Delivered: t.Delivered + d.Delivered,
		Acknowledged: t.Acknowledged + d.Acknowledged, Requeued: t.Requeued + d.Requeued, DeadLettered: t.DeadLettered + d.Died,
		Expired: t.Expired + d.Expired, Refused: t.Refused + d.Refused, Deleted: t.Deleted + d.Deleted, Moved: t.Moved + d.Moved,
	}
}

func (s *Server) statistics(host broker.HostStatus) []api.Statistics {
	ofSource := map[message.Destination]api.Totals{}
	for _, d := range host.Destinations {
		ofSource[d.Source] = plusTotals(ofSource[d.Source], d.Totals)
	}
	all := []api.Statistics{}
	for _, d := range host.Destinations {
		each := api.Statistics{
			Name: d.Destination.String(), VHost: host.Name, Source: nameOrNothing(d.Source), Durable: d.Durable, Temporary: d.Temporary,
			Counts: countsOf(d), Rates: s.sampler.rates(subject{host.Name, d.Destination}), Totals: plusTotals(ofSource[d.Destination], d.Totals),
			PeakMessages: d.PeakMessages, PeakBytes: d.PeakBytes, AboveThreshold: d.High, AboveThresholdSeconds: int64(d.AboveThreshold / time.Second),
			Paused: d.Paused.Names(), Encrypt: d.Encrypt, Health: "ok",
		}
		each.Kind, _, _ = strings.Cut(each.Name[1:], "/")
		if !d.Oldest.IsZero() {
			each.OldestSeconds = max(int64(time.Since(d.Oldest)/time.Second), 0)
		}
		if d.High {
			each.Health = "high"
		} else if d.Paused != 0 {
			each.Health = "paused"
		}
		all = append(all, each)
	}
	return all
}

func (s *Server) lookUp(c *call, in *OfDestination) (detail api.Detail, err error) {
	d, err := c.hub.Resolve(in.VHost, in.Name)
	if err != nil {
		return detail, invalid("name", err)
	}
	if !c.sees(in.VHost, d) {
		return detail, Refuse(http.StatusForbidden, "user %q may neither read nor write %q", c.user.Name(), in.Name)
	}
	host, err := c.host(in.VHost)
	if err != nil {
		return detail, err
	}
	name, all := d.String(), s.statistics(host)
	i := slices.IndexFunc(all, func(each api.Statistics) bool { return each.Name == name })
	if i < 0 {
		return detail, Refuse(http.StatusNotFound, "there is no %s in the virtual host %q", name, in.VHost)
	}
	detail = api.Detail{Statistics: all[i], Aliases: []string{}, ConsumerList: []api.Consumer{}, Producers: []api.Producer{}, Bindings: []api.Binding{}}
	detail.Aliases = append(detail.Aliases, c.hub.Definitions.AliasesOf(in.VHost, d)...)
	if slices.Sort(detail.Aliases); !c.user.Monitor() {
		return detail, nil
	}
	connections := c.connections(InHub{in.VHost})
	detail.Definition = c.hub.Definitions.Find(placeOf(in.VHost, d))
	detail.ConsumerList = slices.DeleteFunc(consumersOf(connections), func(each api.Consumer) bool { return each.Destination != name && each.Source != name })
	detail.Producers = slices.DeleteFunc(producersOf(connections), func(each api.Producer) bool { return each.Destination != name })
	bindings, err := c.bindings(in.VHost)
	detail.Bindings = slices.DeleteFunc(bindings, func(b api.Binding) bool { return b.To != name && (b.Exchange != d.Exchange || b.Key != d.Key) })
	return detail, err
}

func (s *Server) overview(c *call, _ *InHub) (api.Overview, error) {
	status, limits := c.hub.Broker.Status(), c.hub.Broker.Limits()
	all := api.Overview{
		Version: s.version, Started: s.started, Problems: problems(c.hub, status), Counts: sumOf(status.Hosts...), Rates: s.sampler.rates(subject{}),
		MemoryBytes: status.MemoryBytes, MemoryLimit: limits.Memory, JournalBytes: status.JournalBytes, JournalLimit: limits.Disk,
	}
	all.Healthy = len(all.Problems) == 0
	connections := map[string]int{}
	for _, conn := range c.hub.Broker.Connections() {
		if !conn.Internal {
			connections[conn.Host]++
			all.Connections++
		}
	}
	for _, host := range status.Hosts {
		vhost := api.VHost{
			Name: host.Name, Paused: host.Paused.Names(), Counts: sumOf(host), Rates: s.sampler.rates(subject{vhost: host.Name}), Connections: connections[host.Name],
		}
		if host.Err != nil {
			vhost.Error = host.Err.Error()
		}
		for _, d := range host.Destinations {
			if d.Destination.IsQueue() {
				vhost.Queues++
			}
		}
		all.VHosts = append(all.VHosts, vhost)
	}
	for _, l := range c.hub.Listeners {
		open, _ := l.Counts()
		all.Listeners = append(all.Listeners, api.Listener{Protocol: l.Protocol, Address: l.Addrs()[0].String(), Connections: int(open)})
	}
	if c.gathers() {
		all = c.addShares(all)
	}
	return all, nil
}

// problems says why the hub is not healthy.
func problems(hub *Hub, status broker.Status) []string {
	found := []string{}
	note := func(vhost, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); len(found) < maxProblems && vhost != broker.DefaultHost {
			found = append(found, fmt.Sprintf("in the virtual host %q, %s", vhost, text))
		} else if len(found) < maxProblems {
			found = append(found, text)
		}
	}
	if status.Full {
		note(broker.DefaultHost, "the journal is full, so senders are refused")
	}
	for _, host := range status.Hosts {
		if host.Err != nil {
			note(host.Name, "%v", host.Err)
		}
		for _, problem := range host.MissingKeys {
			note(host.Name, "%s", problem)
		}
		for _, d := range host.Destinations {
			if d.High && d.Destination.IsQueue() {
				note(host.Name, "%s is above its high-water threshold", d.Destination)
			}
		}
	}
	for _, f := range hub.Flows {
		if fault := f.Status().Error; fault != "" {
			note(f.VHost, "flow %q: %s", f.Name, fault)
		}
	}
	return found
}
