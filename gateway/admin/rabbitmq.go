package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/api"
)

// These are the parts of RabbitMQ's management API that autoscalers and checks read.

const (
	rabbitNode        = "sluice"
	rabbitMaxPageSize = 500
)

type rabbitRate struct {
	Rate float64 `json:"rate"`
}

type rabbitStats struct {
	Publish           uint64     `json:"publish"`
	PublishDetails    rabbitRate `json:"publish_details"`
	Deliver           uint64     `json:"deliver"`
	DeliverDetails    rabbitRate `json:"deliver_details"`
	DeliverGet        uint64     `json:"deliver_get"`
	DeliverGetDetails rabbitRate `json:"deliver_get_details"`
	Ack               uint64     `json:"ack"`
	AckDetails        rabbitRate `json:"ack_details"`
	Redeliver         uint64     `json:"redeliver"`
}

func rabbitStatsOf(t api.Totals, r api.Rates) rabbitStats {
	return rabbitStats{
		t.Enqueued, rabbitRate{r.Enqueued}, t.Delivered, rabbitRate{r.Delivered}, t.Delivered, rabbitRate{r.Delivered},
		t.Acknowledged, rabbitRate{r.Acknowledged}, t.Requeued,
	}
}

// rabbitCounts leave out delayed messages, which RabbitMQ has in no queue, so that
// no consumer is started for work that it cannot take.
type rabbitCounts struct {
	Messages       int `json:"messages"`
	Ready          int `json:"messages_ready"`
	Unacknowledged int `json:"messages_unacknowledged"`
}

func rabbitCountsOf(c api.Counts) rabbitCounts {
	return rabbitCounts{c.Ready + c.Unacknowledged, c.Ready, c.Unacknowledged}
}

type rabbitQueue struct {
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
	rabbitCounts
	Bytes int64       `json:"message_bytes"`
	Stats rabbitStats `json:"message_stats"`
}

type rabbitSummary struct {
	Product           string       `json:"product_name"`
	ProductVersion    string       `json:"product_version"`
	ManagementVersion string       `json:"management_version"`
	Cluster           string       `json:"cluster_name"`
	Node              string       `json:"node"`
	QueueTotals       rabbitCounts `json:"queue_totals"`
	Stats             rabbitStats  `json:"message_stats"`
	Objects           struct {
		Connections int `json:"connections"`
		Channels    int `json:"channels"`
		Consumers   int `json:"consumers"`
		Exchanges   int `json:"exchanges"`
		Queues      int `json:"queues"`
	} `json:"object_totals"`
}

type rabbitPage struct {
	Items    []rabbitQueue `json:"items"`
	Count    int           `json:"item_count"`
	Filtered int           `json:"filtered_count"`
	Total    int           `json:"total_count"`
	Page     int           `json:"page"`
	Pages    int           `json:"page_count"`
	PageSize int           `json:"page_size"`
}

// rabbit answers in RabbitMQ's manner, errors included.
func (s *Server) rabbit(read func(*call) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := s.newCall(w, r)
		var body []byte
		var err error
		if c.hub, err = s.published(); err != nil {
			err = notReady(r, err)
		} else if c.caller, err = s.authenticate(r); err == nil {
			err = c.checkShare()
		}
		if vhost, _ := rabbitPath(r); err == nil && vhost != "" && c.gathers() && s.forward(w, c, vhost) {
			return
		} else if err == nil {
			body, err = read(c)
		}
		w.Header().Set("Content-Type", "application/json")
		if problem, ok := errors.AsType[huma.StatusError](err); ok && problem.GetStatus() == http.StatusNotFound {
			w.WriteHeader(http.StatusNotFound)
			body = []byte(`{"error":"Object Not Found","reason":"Not Found"}`)
		} else if err != nil {
			writeProblem(w, err)
			return
		}
		_, _ = w.Write(body) // only the client could be told
	}
}

func (s *Server) rabbitOverview(c *call) ([]byte, error) {
	if err := c.needMonitor(); err != nil {
		return nil, err
	}
	var overview rabbitSummary
	overview.Product, overview.ProductVersion, overview.ManagementVersion = "Sluice", s.version, s.version
	overview.Cluster, overview.Node = rabbitNode, rabbitNode
	if c.gathers() {
		parts, err := gather[rabbitSummary](c, "/api/overview")
		if err != nil {
			return nil, err
		}
		for _, part := range parts {
			overview.add(part)
		}
		return json.Marshal(overview)
	}
	hosts := c.hub.Broker.Status().Hosts
	var totals api.Totals
	for _, host := range hosts {
		exchanges, _ := c.hub.Broker.Exchanges(host.Name) // a virtual host that has just gone has none
		overview.Objects.Exchanges += len(exchanges)
		for _, d := range host.Destinations {
			if d.Destination.IsQueue() {
				overview.Objects.Queues++
				totals = plusTotals(totals, d.Totals)
			}
		}
	}
	for _, conn := range c.hub.Broker.Connections() {
		if !conn.Internal {
			overview.Objects.Connections++
			overview.Objects.Channels += conn.Sessions
		}
	}
	counts := sumOf(hosts...)
	overview.QueueTotals, overview.Objects.Consumers = rabbitCountsOf(counts), counts.Consumers
	overview.Stats = rabbitStatsOf(totals, s.sampler.rates(subject{}))
	return json.Marshal(overview)
}

// rabbitPath splits /api/queues[/VHOST[/NAME]] itself, since a ServeMux pattern
// does not match the segment %2F. Any other path has neither part.
func rabbitPath(r *http.Request) (vhost, name string) {
	if rest, ok := strings.CutPrefix(r.URL.EscapedPath(), "/api/queues/"); ok {
		vhost, name, _ = strings.Cut(rest, "/")
	}
	vhost, _ = url.PathUnescape(vhost) // EscapedPath is well formed
	name, _ = url.PathUnescape(name)
	return vhost, name
}

func (s *Server) findRabbitQueues(c *call, vhost, name string) ([]rabbitQueue, error) {
	queues := []rabbitQueue{}
	if vhost == "" && c.gathers() {
		parts, err := gather[[]rabbitQueue](c, "/api/queues")
		queues = append(queues, slices.Concat(parts...)...)
		slices.SortStableFunc(queues, func(a, b rabbitQueue) int { return strings.Compare(a.VHost, b.VHost) })
		return queues, err
	}
	for _, host := range c.hub.Broker.Status().Hosts {
		if !(InHub{vhost}).covers(host.Name) {
			continue
		}
		// An autoscaler must not take a virtual host that is recovering for an idle one.
		if host.Err != nil {
			return nil, problemOf(host.Err)
		}
		for _, d := range host.Destinations {
			if d.Destination.IsQueue() && (name == "" || name == d.Destination.Key) && c.sees(host.Name, d.Destination) {
				queue, err := s.rabbitQueueOf(host.Name, d)
				if err != nil {
					return nil, err
				}
				queues = append(queues, queue)
			}
		}
	}
	return queues, c.needHost(vhost)
}

func (s *Server) rabbitQueues(c *call) ([]byte, error) {
	vhost, name := rabbitPath(c.request)
	queues, err := s.findRabbitQueues(c, vhost, name)
	if err != nil {
		return nil, err
	}
	switch query := c.request.URL.Query(); {
	case name != "" && len(queues) == 0:
		return nil, huma.Error404NotFound("there is no such queue")
	case name != "":
		return json.Marshal(queues[0])
	case query.Has("page"):
		return rabbitPageOf(queues, query)
	}
	return json.Marshal(queues)
}

func (s *Server) rabbitQueueOf(vhost string, d broker.DestinationStatus) (rabbitQueue, error) {
	kind := "classic"
	if asked, found := d.Arguments.Get("x-queue-type"); found {
		kind = asked.String()
	}
	arguments, err := d.Arguments.MarshalJSON()
	return rabbitQueue{
		Name: d.Destination.Key, VHost: vhost, Node: rabbitNode, Type: kind, State: "running",
		Durable: d.Durable, AutoDelete: d.AutoDelete, Exclusive: d.Exclusive, Arguments: arguments, Consumers: d.Consumers,
		rabbitCounts: rabbitCountsOf(countsOf(d)), Bytes: d.Bytes,
		Stats: rabbitStatsOf(plusTotals(api.Totals{}, d.Totals), s.sampler.rates(subject{vhost, d.Destination})),
	}, err
}

func rabbitPageOf(queues []rabbitQueue, query url.Values) ([]byte, error) {
	page := rabbitPage{Total: len(queues)}
	// What is not a number comes out as 0, which is refused.
	page.Page, _ = strconv.Atoi(query.Get("page"))
	page.PageSize, _ = strconv.Atoi(cmp.Or(query.Get("page_size"), "100"))
	if page.Page < 1 || page.PageSize < 1 || page.PageSize > rabbitMaxPageSize {
		return nil, Refuse(http.StatusBadRequest, "page starts at 1, and page_size is from 1 to %d", rabbitMaxPageSize)
	}
	pattern := query.Get("name")
	if query.Get("use_regex") != "true" {
		pattern = regexp.QuoteMeta(pattern)
	}
	wanted, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return nil, Refuse(http.StatusBadRequest, "name: %v", err)
	}
	queues = slices.DeleteFunc(queues, func(q rabbitQueue) bool { return !wanted.MatchString(q.Name) })
	page.Filtered, page.Pages = len(queues), (len(queues)+page.PageSize-1)/page.PageSize
	if page.Page > max(page.Pages, 1) {
		return nil, Refuse(http.StatusBadRequest, "there are only %d pages", page.Pages)
	}
	page.Items = queues[(page.Page-1)*page.PageSize : min(page.Page*page.PageSize, len(queues))]
	page.Count = len(page.Items)
	return json.Marshal(page)
}
