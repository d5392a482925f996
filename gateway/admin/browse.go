package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/internal/api"
)

const (
	defaultIdle = 10 * time.Minute
	maxIdle     = 24 * time.Hour
)

// MessageSearch is embedded in the input of the routes that read many messages.
type MessageSearch struct {
	InVHost
	Destination string   `query:"destination" example:"/queue/orders" doc:"A queue, a subscription, or a topic for its subscriptions. By default, all that the user may read."`
	Selector    string   `query:"selector" doc:"A JMS selector."`
	IDs         []string `query:"id,explode" doc:"Only the messages with these ids."`
}

// resolve is parse for an operator, who may give a destination's alias.
func (in *MessageSearch) resolve(ctx context.Context) (broker.Search, error) {
	named := *in
	if d, err := callOf(ctx).hub.Resolve(in.VHost, in.Destination); err == nil {
		named.Destination = d.String()
	}
	return named.parse()
}

func (in *MessageSearch) parse() (search broker.Search, err error) {
	if in.Destination != "" {
		if search.In, err = message.ParseDestination(in.Destination); err != nil {
			return search, invalid("destination", err)
		}
	}
	if search.Selector, err = selector.Parse(in.Selector); err != nil {
		return search, invalid("selector", err)
	}
	for _, text := range in.IDs {
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return search, invalid("id", fmt.Errorf("%.60q is not one of the hub's ids, which are numbers; find a sender's own id with the selector JMSMessageID = '...'", text))
		}
		search.IDs = append(search.IDs, id)
	}
	return search, nil
}

type browseInput struct {
	MessageSearch
	Sort    string   `query:"sort" maxLength:"256" example:"-JMSTimestamp" doc:"A header or property, named as in a selector; a leading - puts the greatest first. By default, the order of delivery."`
	Limit   int      `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most messages on the page. Large ones make it shorter."`
	MaxBody int      `query:"max_body" default:"-1" minimum:"-1" doc:"The most bytes to show of each body; -1 is all."`
	Cursor  string   `query:"cursor" maxLength:"4096" doc:"The next or previous of a page, given with the same destination, selector, ids and sort."`
	Idle    duration `query:"idle" doc:"How long this page's cursors last: up to 24h, by default 10m."`
}

// OfMessage is embedded in the input of the routes of one message.
type OfMessage struct {
	InVHost
	ID          string `path:"id"`
	Destination string `query:"destination" doc:"Where to look. By default, everywhere that the user may read."`
}

type messageInput struct {
	OfMessage
	MaxBody int `query:"max_body" default:"-1" minimum:"-1" doc:"The most bytes to show of the body; -1 is all."`
}

// A savedBody is never shown by a browser, whatever the message says that it is.
type savedBody struct {
	ContentType string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	Body        []byte
}

func registerBrowse(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "browse", Method: http.MethodGet, Path: "/messages",
		Summary: "Show a page of messages, whatever their state, and take none",
	}, browse)
	huma.Register(routes, huma.Operation{
		OperationID: "get-message", Method: http.MethodGet, Path: "/messages/{id}", Summary: "Show one message",
	}, func(ctx context.Context, in *messageInput) (*answer[api.StoredMessage], error) {
		var shown api.StoredMessage
		err := in.with(ctx, func(f *broker.Found) (err error) {
			shown, err = shownStored(f, in.MaxBody)
			return err
		})
		return &answer[api.StoredMessage]{shown}, err
	})
	huma.Register(routes, huma.Operation{
		OperationID: "get-message-body", Method: http.MethodGet, Path: "/messages/{id}/body", Summary: "Download a message's body",
	}, func(ctx context.Context, in *OfMessage) (*savedBody, error) {
		saved := &savedBody{ContentType: "application/octet-stream"}
		return saved, in.with(ctx, func(f *broker.Found) error {
			saved.Disposition, saved.Body = fmt.Sprintf("attachment; filename=message-%d", f.ID), bytes.Clone(f.Message.Body)
			return problemOf(f.Withheld)
		})
	})
}

func browse(ctx context.Context, in *browseInput) (*answer[api.MessagePage], error) {
	search, err := in.resolve(ctx)
	if err != nil {
		return nil, err
	}
	if in.Idle.value > maxIdle {
		return nil, invalid("idle", errors.New("must be at most 24h"))
	}
	p := pager{search: search, limit: in.Limit, maxBody: in.MaxBody}
	if name, descending := strings.CutPrefix(in.Sort, "-"); name != "" {
		p.sort, p.descending = selector.FieldNamed(name), descending
	}
	digest := fnv.New64a()
	fmt.Fprintf(digest, "%q %q %q %d %q", in.VHost, search.In, in.Selector, search.IDs, in.Sort)
	if p.from, err = parseCursor(in.Cursor, digest.Sum64()); err != nil {
		return nil, err
	}
	conn, err := callOf(ctx).connect(in.VHost)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	p.session = conn.Session(0)
	page, err := p.page(ctx, cursor{Of: digest.Sum64(), Expires: time.Now().Add(cmp.Or(in.Idle.value, defaultIdle))})
	return &answer[api.MessagePage]{page}, problemOf(err)
}

func (in *OfMessage) with(ctx context.Context, use func(*broker.Found) error) error {
	search, err := (&MessageSearch{InVHost: in.InVHost, Destination: in.Destination, IDs: []string{in.ID}}).resolve(ctx)
	if err != nil {
		return err
	}
	conn, err := callOf(ctx).connect(in.VHost)
	if err != nil {
		return err
	}
	defer conn.Close()
	for f, err := range conn.Session(0).Scan(ctx, search) {
		if err != nil {
			return problemOf(err)
		}
		return use(f)
	}
	return huma.Error404NotFound(fmt.Sprintf("there is no message %s; it may have been taken, or moved, which gives it another id", in.ID))
}
