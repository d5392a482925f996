package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/api"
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
		c := callOf(ctx)
		// EventSource can only GET, but this takes messages as a POST would.
		asPost := *c.request
		if asPost.Method = http.MethodPost; sameOrigin.Check(&asPost) != nil {
			return nil, huma.Error403Forbidden("the request comes from a page of another origin")
		}
		if c.request.Method == http.MethodHead {
			return nil, huma.Error405MethodNotAllowed("messages would be taken and not shown; use GET")
		}
		r, err := s.openReceiver(c, &in.NewReceiver, in.Prefetch)
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			_, w := humago.Unwrap(stream)
			defer s.receivers.close(r)
			r.enter()
			ctx, cancel := s.untilStopping(ctx)
			defer cancel()
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("X-Accel-Buffering", "no")
			err := r.stream(ctx, w, in.Ack == "auto")
			if _, stopping := s.published(); stopping != nil {
				err = huma.Error503ServiceUnavailable(stopping.Error())
			}
			_ = callOf(ctx).writeNow(w, appendEvent(nil, "end", api.Refusal{Status: statusOf(err), Detail: err.Error()})) // the client may have gone
		}}, err
	})
}

// stream ends only with an error.
func (r *receiver) stream(ctx context.Context, w http.ResponseWriter, auto bool) error {
	err := callOf(ctx).writeNow(w, appendEvent(nil, "receiver", api.Receiver{ID: r.id}))
	for err == nil {
		var batch []api.Message
		if batch, err = r.fetch(ctx, r.window, keepAlive); err != nil {
			break
		}
		var events []byte
		for _, m := range batch {
			events = appendEvent(events, "message", m)
		}
		if len(batch) == 0 {
			events = []byte(":\n\n")
		}
		if err = callOf(ctx).writeNow(w, events); err == nil && auto {
			err = r.settle(tagsOf(batch), broker.Settlement{Outcome: broker.Ack})
		}
	}
	return err
}

func appendEvent[T api.Message | api.Receiver | api.Refusal](b []byte, name string, data T) []byte {
	line, _ := json.Marshal(data) // these types always encode, and on one line
	return fmt.Appendf(b, "event: %s\ndata: %s\n\n", name, line)
}
