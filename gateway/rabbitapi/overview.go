package rabbitapi

import (
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/internal/api"
)

type rate struct {
	Rate float64 `json:"rate"`
}

type messageStats struct {
	Publish           uint64 `json:"publish"`
	PublishDetails    rate   `json:"publish_details"`
	Deliver           uint64 `json:"deliver"`
	DeliverDetails    rate   `json:"deliver_details"`
	DeliverGet        uint64 `json:"deliver_get"`
	DeliverGetDetails rate   `json:"deliver_get_details"`
	Ack               uint64 `json:"ack"`
	AckDetails        rate   `json:"ack_details"`
	Redeliver         uint64 `json:"redeliver"`
}

func statsOf(t api.Totals, r api.Rates) messageStats {
	return messageStats{
		t.Enqueued, rate{r.Enqueued}, t.Delivered, rate{r.Delivered}, t.Delivered, rate{r.Delivered},
		t.Acknowledged, rate{r.Acknowledged}, t.Requeued,
	}
}

func (s messageStats) rates() api.Rates {
	return api.Rates{Enqueued: s.PublishDetails.Rate, Delivered: s.DeliverDetails.Rate, Acknowledged: s.AckDetails.Rate}
}

func (s messageStats) plus(t messageStats) messageStats {
	totals := api.Totals{Enqueued: s.Publish + t.Publish, Delivered: s.Deliver + t.Deliver, Acknowledged: s.Ack + t.Ack, Requeued: s.Redeliver + t.Redeliver}
	return statsOf(totals, manage.AddRates(s.rates(), t.rates()))
}

// messageCounts leave out delayed messages, which RabbitMQ has in no queue, so that
// an autoscaler starts no consumer for work that it cannot take.
type messageCounts struct {
	Messages       int `json:"messages"`
	Ready          int `json:"messages_ready"`
	Unacknowledged int `json:"messages_unacknowledged"`
}

func countsOf(ready, unacknowledged int) messageCounts {
	return messageCounts{ready + unacknowledged, ready, unacknowledged}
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

type overview struct {
	Product           string        `json:"product_name"`
	ProductVersion    string        `json:"product_version"`
	ManagementVersion string        `json:"management_version"`
	Cluster           string        `json:"cluster_name"`
	Node              string        `json:"node"`
	QueueTotals       messageCounts `json:"queue_totals"`
	Stats             messageStats  `json:"message_stats"`
	Objects           objectTotals  `json:"object_totals"`
}

var overviewFanOut = manage.FanOut[overview]{Method: "rabbit.overview", Local: func(o *manage.Operator, _ peer.Share) (overview, error) {
	node, err := o.NodeTotals()
	return overview{
		QueueTotals: countsOf(node.Counts.Ready, node.Counts.Unacknowledged), Stats: statsOf(node.Totals, node.Rates),
		Objects: objectTotals{node.Connections, node.Sessions, node.Counts.Consumers, node.Exchanges, node.Queues},
	}, err
}}

var overviewRoutes = []route{
	{"GET overview", management, getOverview},
}

func getOverview(c *call) error {
	o := c.operator
	nodes, err := overviewFanOut.Gather(c.context(), o)
	if err != nil {
		return err
	}
	version := o.Manager().Version()
	all := overview{Product: "Sluice", ProductVersion: version, ManagementVersion: version, Cluster: nodeName, Node: nodeName}
	for _, node := range nodes {
		all.QueueTotals = countsOf(all.QueueTotals.Ready+node.QueueTotals.Ready, all.QueueTotals.Unacknowledged+node.QueueTotals.Unacknowledged)
		all.Stats, all.Objects = all.Stats.plus(node.Stats), all.Objects.plus(node.Objects)
	}
	return writeJSON(c, all)
}
