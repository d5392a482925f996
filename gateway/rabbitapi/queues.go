package rabbitapi

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/peer"
)

type queue struct {
	Name       string          `json:"name"`
	VHost      string          `json:"vhost"`
	Node       string          `json:"node"`
	Type       string          `json:"type"`
	State      string          `json:"state"`
	Durable    bool            `json:"durable"`
	AutoDelete bool            `json:"auto_delete"`
	Exclusive  bool            `json:"exclusive"`
	Arguments  json.RawMessage `json:"arguments"`
	Consumers  int             `json:"consumers"`
	messageCounts
	Bytes int64        `json:"message_bytes"`
	Stats messageStats `json:"message_stats"`
}

func queueOf(q manage.Queue) (queue, error) {
	kind := "classic"
	if asked, found := q.Arguments.Get("x-queue-type"); found {
		kind = asked.String()
	}
	arguments, err := q.Arguments.MarshalJSON()
	return queue{
		Name: q.Destination.Key, VHost: q.VHost, Node: nodeName, Type: kind, State: "running",
		Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive, Arguments: arguments, Consumers: q.Consumers,
		messageCounts: countsOf(q.Ready, q.Pending), Bytes: q.Bytes, Stats: statsOf(q.APITotals(), q.Rates),
	}, err
}

var queuesFanOut = manage.FanOut[[]queue]{Method: "rabbit.queues", Local: func(o *manage.Operator, _ peer.Share) ([]queue, error) {
	return localQueues(o, "", everyQueue)
}}

var queueRoutes = []route{
	{"GET queues", management, getQueues},
	{"GET queues/{vhost}", management, onServingNode(getQueues)},
	{"GET queues/{vhost}/{name}", management, onServingNode(getQueue)},
}

func getQueues(c *call) error {
	queues, err := listQueues(c.context(), c.operator, c.param("vhost"), everyQueue)
	if err != nil {
		return err
	}
	return writeList(c, queues, func(q queue) string { return q.Name })
}

func getQueue(c *call) error {
	found, err := c.operator.Queue(c.param("vhost"), c.param("name"))
	if err != nil {
		return err
	}
	q, err := queueOf(found)
	if err != nil {
		return err
	}
	return writeJSON(c, q)
}

// A picker is shown the name of each queue in order, and says whether to list it.
type picker func(name string) bool

func everyQueue(string) bool { return true }

// listQueues covers the whole hub if vhost is "".
func listQueues(ctx context.Context, o *manage.Operator, vhost string, pick picker) ([]queue, error) {
	if vhost != "" || o.Manager().Network() == nil {
		return localQueues(o, vhost, pick)
	}
	nodes, err := queuesFanOut.Gather(ctx, o)
	all, picked := slices.Concat(nodes...), []queue{}
	slices.SortStableFunc(all, func(a, b queue) int { return strings.Compare(a.VHost, b.VHost) })
	for _, q := range all {
		if pick(q.Name) {
			picked = append(picked, q)
		}
	}
	return picked, err
}

func localQueues(o *manage.Operator, vhost string, pick picker) ([]queue, error) {
	picked := []queue{}
	var failure error
	err := o.EachQueue(vhost, func(found manage.Queue) {
		if pick(found.Destination.Key) {
			q, err := queueOf(found)
			picked, failure = append(picked, q), cmp.Or(failure, err)
		}
	})
	return picked, cmp.Or(err, failure)
}
