package admin

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/api"
)

// These add up the nodes' shares of what is not a list.

// addShares makes this node's overview the cluster's. It waits for no election,
// since it is how an operator learns of one. The listeners stay this node's.
func (c *call) addShares(own api.Overview) api.Overview {
	all := api.Overview{Version: own.Version, Started: own.Started, Listeners: own.Listeners, Problems: append([]string{}, c.hub.clusterView().Problems...), VHosts: []api.VHost{}}
	for _, each := range c.ask(c.placed(), http.MethodGet, c.request.URL.RequestURI(), nil) {
		var part api.Overview
		if each.err == nil {
			each.err = json.Unmarshal(each.body, &part)
		}
		if each.err != nil {
			part = api.Overview{Problems: []string{each.err.Error()}}
			for _, name := range each.vhosts {
				part.VHosts = append(part.VHosts, api.VHost{Name: name, Error: fmt.Sprintf("no node is known to serve the virtual host %q", name), Paused: []string{}})
			}
		}
		all.Problems, all.VHosts = append(all.Problems, part.Problems...), append(all.VHosts, part.VHosts...)
		all.Counts, all.Rates = addCounts(all.Counts, part.Counts), addRates(all.Rates, part.Rates)
		all.Connections += part.Connections
		all.MemoryBytes, all.MemoryLimit = all.MemoryBytes+part.MemoryBytes, all.MemoryLimit+part.MemoryLimit
		all.JournalBytes, all.JournalLimit = all.JournalBytes+part.JournalBytes, all.JournalLimit+part.JournalLimit
	}
	slices.SortStableFunc(all.VHosts, func(a, b api.VHost) int { return strings.Compare(a.Name, b.Name) })
	all.Problems, all.Healthy = all.Problems[:min(len(all.Problems), maxProblems)], len(all.Problems) == 0
	return all
}

func addCounts(a, b api.Counts) api.Counts {
	return api.Counts{
		Messages: a.Messages + b.Messages, Ready: a.Ready + b.Ready, Pending: a.Pending + b.Pending, Unacknowledged: a.Unacknowledged + b.Unacknowledged,
		Delayed: a.Delayed + b.Delayed, InTransaction: a.InTransaction + b.InTransaction, Bytes: a.Bytes + b.Bytes, Consumers: a.Consumers + b.Consumers,
	}
}

func addRate(a, b float64) float64 { return math.Round((a+b)*100) / 100 }

func addRates(a, b api.Rates) api.Rates {
	return api.Rates{
		Enqueued: addRate(a.Enqueued, b.Enqueued), Delivered: addRate(a.Delivered, b.Delivered),
		Acknowledged: addRate(a.Acknowledged, b.Acknowledged), DeadLettered: addRate(a.DeadLettered, b.DeadLettered),
	}
}

// wholeSamples lines the nodes' samples up from the latest, under the times of the longest.
func (c *call) wholeSamples() (api.Samples, error) {
	parts, err := gather[api.Samples](c, c.request.URL.RequestURI())
	if err != nil {
		return api.Samples{}, err
	}
	slices.SortStableFunc(parts, func(a, b api.Samples) int { return len(b.Samples) - len(a.Samples) })
	all := parts[0]
	for _, part := range parts[1:] {
		for i, sample := range part.Samples {
			sum := &all.Samples[len(all.Samples)-len(part.Samples)+i]
			sum.Ready, sum.Pending, sum.Rates = sum.Ready+sample.Ready, sum.Pending+sample.Pending, addRates(sum.Rates, sample.Rates)
		}
	}
	return all, nil
}

// countUsers counts the clients' connections in the whole hub, and names the registered members.
func (c *call) countUsers() (counts map[string]int, registered []string, _ error) {
	counts = map[string]int{}
	if !c.gathers() {
		for _, conn := range c.hub.Broker.Connections() {
			if !conn.Internal {
				counts[conn.User]++
			}
		}
		return counts, c.hub.Broker.Registered(), nil
	}
	parts, err := gather[[]api.User](c, api.Prefix+"/users")
	for _, user := range slices.Concat(parts...) {
		if counts[user.Name] += user.Connections; user.Owner == api.ByCommunity {
			registered = append(registered, user.Name)
		}
	}
	return counts, registered, err
}

func (a *rabbitSummary) add(b rabbitSummary) {
	q, s, o := &a.QueueTotals, &a.Stats, &a.Objects
	*q = rabbitCounts{q.Messages + b.QueueTotals.Messages, q.Ready + b.QueueTotals.Ready, q.Unacknowledged + b.QueueTotals.Unacknowledged}
	*s = rabbitStatsOf(
		api.Totals{Enqueued: s.Publish + b.Stats.Publish, Delivered: s.Deliver + b.Stats.Deliver, Acknowledged: s.Ack + b.Stats.Ack, Requeued: s.Redeliver + b.Stats.Redeliver},
		addRates(s.rates(), b.Stats.rates()),
	)
	o.Connections, o.Channels, o.Consumers = o.Connections+b.Objects.Connections, o.Channels+b.Objects.Channels, o.Consumers+b.Objects.Consumers
	o.Exchanges, o.Queues = o.Exchanges+b.Objects.Exchanges, o.Queues+b.Objects.Queues
}

func (s rabbitStats) rates() api.Rates {
	return api.Rates{Enqueued: s.PublishDetails.Rate, Delivered: s.DeliverDetails.Rate, Acknowledged: s.AckDetails.Rate}
}
