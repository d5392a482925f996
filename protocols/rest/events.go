package rest

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

// keepAlive stays below the time-outs that proxies commonly have.
const keepAlive = 15 * time.Second

type eventsInput struct {
	NewReceiver
	Ack      string `query:"ack" default:"client" enum:"client,auto" doc:"With auto, a message is acknowledged once it has been written, and so can be lost."`
	Prefetch int    `query:"prefetch" default:"100" minimum:"1" maximum:"1000" doc:"How many messages may be unacknowledged."`
}

func (s *Server) registerEvents(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "stream", Method: http.MethodGet, Path: "/events",
		Summary: "Receive as server-sent events",
		Description: "The first event, receiver, has the id for ack, release and reject. Each message event has a Message. " +
			"An end event has a Refusal that says why the hub ends the stream. The receiver ends with the stream.",
		Responses: map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{"text/event-stream": {Schema: &huma.Schema{Type: huma.TypeString}}}}},
	}, func(ctx context.Context, in *eventsInput) (*huma.StreamResponse, error) {
		c := clientOf(ctx)
		// EventSource can only GET, but this takes messages as a POST would.
		if err := c.CheckOrigin(http.MethodPost); err != nil {
			return nil, err
		}
		if c.Request.Method == http.MethodHead {
			return nil, huma.Error405MethodNotAllowed("messages would be taken and not shown; use GET")
		}
		r, err := s.openReceiver(c, &in.NewReceiver, in.Prefetch)
		return &huma.StreamResponse{Body: func(huma.Context) { s.serveEvents(c, r, in.Ack == "auto") }}, err
	})
}

func (s *Server) serveEvents(c *Client, r *receiver, autoAck bool) {
	defer s.receivers.close(r)
	r.beginRequest()
	c.Response.Header().Set("Content-Type", "text/event-stream")
	c.Response.Header().Set("X-Accel-Buffering", "no")
	err := r.stream(c, autoAck)
	if c.Stopping.Err() != nil {
		err = httpapi.ErrStopping
	}
	_ = c.WriteNow(httpapi.AppendEvent(nil, "end", api.Refusal{Status: httpapi.StatusOf(err), Detail: err.Error()})) // the client may have gone
}

// stream ends only with an error.
func (r *receiver) stream(c *Client, autoAck bool) error {
	ctx, cancel := c.UntilStopping()
	defer cancel()
	err := c.WriteNow(httpapi.AppendEvent(nil, "receiver", api.Receiver{ID: r.id}))
	for err == nil {
		var batch []api.Message
		batch, err = r.fetch(ctx, r.streamPrefetch, keepAlive)
		if err != nil {
			break
		}
		var events []byte
		for _, m := range batch {
			events = httpapi.AppendEvent(events, "message", m)
		}
		if len(batch) == 0 {
			events = []byte(":\n\n")
		}
		err = c.WriteNow(events)
		if err == nil && autoAck {
			err = r.settle(tagsOf(batch), broker.Settlement{Outcome: broker.Ack})
		}
	}
	return err
}
