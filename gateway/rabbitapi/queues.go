package rabbitapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/internal/httpapi"
)

const maxPageSize = 500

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

// queuePath splits /api/queues[/VHOST[/NAME]] itself, since a ServeMux pattern
// does not match the segment %2F. Any other path has neither part.
func queuePath(r *http.Request) (vhost, name string) {
	if escaped, ok := strings.CutPrefix(r.URL.EscapedPath(), "/api/queues/"); ok {
		vhost, name, _ = strings.Cut(escaped, "/")
	}
	vhost, _ = url.PathUnescape(vhost) // EscapedPath is well formed
	name, _ = url.PathUnescape(name)
	return vhost, name
}

func getQueues(r *http.Request, o *manage.Operator) ([]byte, error) {
	vhost, name := queuePath(r)
	if name != "" {
		return getQueue(o, vhost, name)
	}
	if r.URL.Query().Has("page") {
		return getPage(r, o, vhost)
	}
	queues, err := listQueues(r.Context(), o, vhost, everyQueue)
	if err != nil {
		return nil, err
	}
	return json.Marshal(queues)
}

func getQueue(o *manage.Operator, vhost, name string) ([]byte, error) {
	found, err := o.Queue(vhost, name)
	if err != nil {
		return nil, err
	}
	q, err := queueOf(found)
	if err != nil {
		return nil, err
	}
	return json.Marshal(q)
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

type page struct {
	Items    []queue `json:"items"`
	Count    int     `json:"item_count"`
	Filtered int     `json:"filtered_count"`
	Total    int     `json:"total_count"`
	Page     int     `json:"page"`
	Pages    int     `json:"page_count"`
	PageSize int     `json:"page_size"`
}

// getPage counts every queue, as the answer requires, and keeps only those on the page.
func getPage(r *http.Request, o *manage.Operator, vhost string) ([]byte, error) {
	var p page
	query := r.URL.Query()
	// What is not a number comes out as 0, which is refused.
	p.Page, _ = strconv.Atoi(query.Get("page"))
	p.PageSize, _ = strconv.Atoi(cmp.Or(query.Get("page_size"), "100"))
	if p.Page < 1 || p.PageSize < 1 || p.PageSize > maxPageSize {
		return nil, httpapi.Errorf(http.StatusBadRequest, "page starts at 1, and page_size is from 1 to %d", maxPageSize)
	}
	matches, err := nameFilter(query)
	if err != nil {
		return nil, err
	}
	p.Items, err = listQueues(r.Context(), o, vhost, func(name string) bool {
		p.Total++
		if !matches(name) {
			return false
		}
		p.Filtered++
		p.Pages = (p.Filtered + p.PageSize - 1) / p.PageSize
		return p.Pages == p.Page
	})
	if err != nil {
		return nil, err
	}
	if p.Page > max(p.Pages, 1) {
		return nil, httpapi.Errorf(http.StatusBadRequest, "there are only %d pages", p.Pages)
	}
	p.Count = len(p.Items)
	return json.Marshal(p)
}

func nameFilter(query url.Values) (func(name string) bool, error) {
	pattern := query.Get("name")
	if pattern == "" {
		return everyQueue, nil
	}
	if query.Get("use_regex") != "true" {
		pattern = regexp.QuoteMeta(pattern)
	}
	wanted, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return nil, httpapi.Errorf(http.StatusBadRequest, "name: %v", err)
	}
	return wanted.MatchString, nil
}
