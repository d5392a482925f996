package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/gateway/admin/api"
)

const (
	defaultLease = 30 * time.Second
	maxLease     = time.Hour
	maxWait      = 5 * time.Minute
)

type openInput struct {
	InVHost
	Destination string   `query:"destination" required:"true" example:"/queue/orders"`
	Selector    string   `query:"selector" doc:"A JMS selector."`
	Lease       duration `query:"lease" doc:"How long the receiver lives without a request: 1s to 1h, by default 30s."`
}

// OfReceiver is embedded in the input of the routes of one receiver.
type OfReceiver struct {
	InVHost
	ID string `path:"id"`
}

type fetchInput struct {
	OfReceiver
	Count int      `query:"count" default:"1" minimum:"1" maximum:"1000" doc:"The most messages to return."`
	Wait  duration `query:"wait" doc:"How long to wait for the first message, up to 5m."`
}

type ackInput struct {
	OfReceiver
	Body api.Ack
}

func (s *Server) registerReceivers(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "create-receiver", Method: http.MethodPost, Path: "/receivers", DefaultStatus: http.StatusCreated,
		Summary:     "Start receiving from a queue or a topic",
		Description: "What the receiver has fetched and not acknowledged goes back to its queue when it is deleted or its lease runs out.",
	}, s.openReceiver)
	huma.Register(routes, huma.Operation{
		OperationID: "fetch", Method: http.MethodPost, Path: "/receivers/{id}/fetch",
		Summary:     "Take the next messages",
		Description: "If the answer is lost, delete the receiver or let it lapse, and the messages are delivered again.",
	}, s.fetch)
	huma.Register(routes, huma.Operation{
		OperationID: "acknowledge", Method: http.MethodPost, Path: "/receivers/{id}/ack", MaxBodyBytes: 64 << 10,
		Summary: "Acknowledge messages; the answer comes once that is on disk",
	}, func(ctx context.Context, in *ackInput) (*struct{}, error) {
		return nil, s.receivers.use(callOf(ctx).user, in.OfReceiver, func(r *receiver) error { return r.acknowledge(in.Body.Tags) })
	})
	huma.Register(routes, huma.Operation{
		OperationID: "delete-receiver", Method: http.MethodDelete, Path: "/receivers/{id}",
		Summary: "Stop receiving, and give back what is unacknowledged",
	}, func(ctx context.Context, in *OfReceiver) (*struct{}, error) {
		r, err := s.receivers.find(callOf(ctx).user, *in)
		if err == nil {
			r.consumer.Withdraw(true)
			s.receivers.close(r)
		}
		return nil, err
	})
}

func (s *Server) openReceiver(ctx context.Context, in *openInput) (*answer[api.Receiver], error) {
	options := broker.SubscribeOptions{Prefetch: 1}
	var err error
	if options.Source, err = message.ParseDestination(in.Destination); err != nil {
		return nil, invalid("destination", err)
	}
	if in.Selector != "" {
		if options.Selector, err = selector.Parse(in.Selector); err != nil {
			return nil, invalid("selector", err)
		}
	}
	c := callOf(ctx)
	r := &receiver{user: c.user, vhost: in.VHost, lease: defaultLease}
	if in.Lease.set {
		r.lease = in.Lease.value
	}
	if r.lease < time.Second || r.lease > maxLease {
		return nil, invalid("lease", errors.New("must be from 1s to 1h"))
	}
	if r.conn, err = c.connect(in.VHost); err != nil {
		return nil, err
	}
	r.session = r.conn.Session(0)
	if r.consumer, err = r.session.Subscribe(options); err == nil {
		err = r.conn.Sync()
	}
	if err == nil {
		err = s.receivers.add(r)
	}
	if err != nil {
		r.conn.Close()
		return nil, problemOf(err)
	}
	return &answer[api.Receiver]{api.Receiver{ID: r.id}}, nil
}

func (s *Server) fetch(ctx context.Context, in *fetchInput) (*answer[api.Batch], error) {
	if in.Wait.value > maxWait {
		return nil, invalid("wait", errors.New("must be at most 5m"))
	}
	waiting, cancel := s.untilStopping(ctx)
	defer cancel()
	var batch api.Batch
	err := s.receivers.use(callOf(ctx).user, in.OfReceiver, func(r *receiver) (err error) {
		batch.Messages, err = r.fetch(waiting, in.Count, in.Wait.value)
		if err != nil || ctx.Err() != nil {
			// Nobody will read the answer, so the messages need not wait for the lease.
			s.receivers.close(r)
		}
		return err
	})
	if errors.Is(err, context.Canceled) {
		err = huma.Error503ServiceUnavailable("the hub is stopping")
	}
	return &answer[api.Batch]{batch}, err
}
