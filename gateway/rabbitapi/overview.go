package rabbitapi

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/peer"
)

// followedVersion is the release of RabbitMQ whose API this is. Tools choose their requests by it.
const followedVersion = "4.2.0"

var overviewRoutes = []route{
	{"GET overview", management, getOverview},
	{"GET version", management, func(c *call) error { return writeJSON(c, followedVersion) }},
}

type objectTotals struct {
	Connections int `json:"connections"`
	Channels    int `json:"channels"`
	Consumers   int `json:"consumers"`
	Exchanges   int `json:"exchanges"`
	Queues      int `json:"queues"`
}

func (a objectTotals) plus(b objectTotals) objectTotals {
	return objectTotals{a.Connections + b.Connections, a.Channels + b.Channels, a.Consumers + b.Consumers, a.Exchanges + b.Exchanges, a.Queues + b.Queues}
}

// totals add up what the caller may see.
type totals struct {
	QueueTotals messageCounts `json:"queue_totals"`
	Stats       messageStats  `json:"message_stats"`
	Objects     objectTotals  `json:"object_totals"`
}

func (a totals) plus(b totals) totals {
	return totals{a.QueueTotals.plus(b.QueueTotals), a.Stats.plus(b.Stats), a.Objects.plus(b.Objects)}
}

// nodeTotals are one node's part of the overview.
type nodeTotals struct {
	totals
	// History is there if samples are asked for.
	History []manage.Length `json:"history,omitempty"`
}

var overviewFanOut = manage.FanOut[nodeTotals]{Method: "rabbit.overview", Local: localTotals}

func localTotals(o *manage.Operator, share peer.Share) (node nodeTotals, _ error) {
	if share.Params.Has("lengths_age") {
		lengths, err := o.NodeLengths()
		if err != nil {
			return node, err
		}
		node.History = slices.Collect(lengths.All())
	}
	ofQueues := o.EachQueue("", func(q manage.Queue) {
		node.totals = node.plus(totals{countsOf(q), statsOf(q.APITotals(), q.Rates), objectTotals{Queues: 1, Consumers: q.Consumers}})
	})
	ofExchanges := o.EachExchangeList("", func(_ string, all []inspect.ExchangeStatus) { node.Objects.Exchanges += len(all) })
	clients, ofClients := clientsWithoutFlows(o, "")
	for _, conn := range clients {
		node.Objects = node.Objects.plus(objectTotals{Connections: 1, Channels: len(conn.Sessions)})
	}
	return node, cmp.Or(ofQueues, ofExchanges, ofClients)
}

type overview struct {
	Product           string         `json:"product_name"`
	ProductVersion    string         `json:"product_version"`
	RabbitMQVersion   string         `json:"rabbitmq_version"`
	ManagementVersion string         `json:"management_version"`
	Cluster           string         `json:"cluster_name"`
	RatesMode         string         `json:"rates_mode"`
	ExchangeTypes     []exchangeType `json:"exchange_types"`
	totals
	// Node and Listeners are for monitors.
	Node      string     `json:"node,omitempty"`
	Listeners []listener `json:"listeners,omitempty"`
}

func getOverview(c *call) error {
	samples, err := parseSampleRange(c.query)
	if err != nil {
		return err
	}
	nodes, err := overviewFanOut.GatherWith(c.context(), c.operator, samples.params())
	if err != nil {
		return err
	}
	manager := c.operator.Manager()
	all := overview{
		Product: "Sluice", ProductVersion: manager.Version(), RabbitMQVersion: followedVersion, ManagementVersion: followedVersion,
		Cluster: clusterName(c.operator), RatesMode: "basic", ExchangeTypes: exchangeTypes,
	}
	for _, node := range nodes {
		all.totals = all.plus(node.totals)
	}
	if counts := &all.QueueTotals; samples.wanted() {
		counts.setSamples(samples.pick(manage.Length{At: time.Now(), Ready: counts.Ready, Unacknowledged: counts.Unacknowledged}, addHistories(nodes)))
	}
	if c.operator.User.Monitor() {
		all.Node, all.Listeners = manager.NodeName(), listenersOf(manager)
	}
	return writeJSON(c, all)
}

// addHistories lines the nodes' samples up from the latest, as far back as all of them go.
func addHistories(nodes []nodeTotals) []manage.Length {
	sums := nodes[0].History
	for _, node := range nodes[1:] {
		sums = sums[:min(len(sums), len(node.History))]
		for i := range sums {
			sums[i].Ready += node.History[i].Ready
			sums[i].Unacknowledged += node.History[i].Unacknowledged
		}
	}
	return sums
}

func clusterName(o *manage.Operator) string {
	return cmp.Or(o.Hub().ClusterName(), manage.SingleNodeName)
}
