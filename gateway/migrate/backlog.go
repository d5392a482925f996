package migrate

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/migrate/internal/rabbitmq"
	"github.com/sluicemq/sluice/gateway/migrate/internal/running"
	"github.com/sluicemq/sluice/internal/api"
)

const (
	// countsAge is how old RabbitMQ's count of a queue can be by default, and a little more.
	countsAge = 6 * time.Second
	// streamsAtOnce is how many streams are measured side by side, since each takes a silence.
	streamsAtOnce = 32
)

// A Backlog is what one of the old broker's queues or streams has yet to hand over.
type Backlog struct {
	VHost string `json:"vhost"`
	Queue string `json:"queue"`
	// Left is nil if it is not known.
	Left *int64 `json:"left"`
	// Flow is the name of the one that drains it, if there is one, and State is that flow's.
	Flow  string     `json:"flow,omitempty"`
	State flow.State `json:"state,omitempty"`
	Error string     `json:"error,omitempty"`
}

// IsDrained reports whether nothing is left.
func (b Backlog) IsDrained() bool { return b.Left != nil && *b.Left == 0 }

// A FlowLister returns the hub's flows in a virtual host, or none if it has no such host.
type FlowLister func(ctx context.Context, vhost string) ([]api.Flow, error)

// Backlogs returns one for each of the broker's queues, in order: in one virtual host, or if that is empty in all.
// It says that all are drained only after a second look, once the broker's counts are newer than the first.
func (r Running) Backlogs(ctx context.Context, vhost string, flowsOf FlowLister) ([]Backlog, error) {
	management, err := running.ParseManagement("--from", r.From)
	if err != nil {
		return nil, err
	}
	broker, err := running.ParseAMQP("--drain", r.Drain)
	if err != nil {
		return nil, err
	}
	m := backlogMeter{management, broker, vhost, flowsOf}
	fresh := time.After(countsAge)
	all, err := m.measure(ctx)
	if err != nil || slices.ContainsFunc(all, func(b Backlog) bool { return !b.IsDrained() }) {
		return all, err
	}
	select {
	case <-fresh:
		return m.measure(ctx)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type backlogMeter struct {
	management *running.Management
	broker     *url.URL
	vhost      string
	flowsOf    FlowLister
}

func (m backlogMeter) measure(ctx context.Context) ([]Backlog, error) {
	queues, err := m.management.Queues(ctx)
	if err != nil {
		return nil, err
	}
	all := []Backlog{}
	for len(queues) > 0 {
		vhost, count := queues[0].VHost, 1
		for count < len(queues) && queues[count].VHost == vhost {
			count++
		}
		if m.vhost == "" || m.vhost == vhost {
			more, err := m.measureHost(ctx, vhost, queues[:count])
			if err != nil {
				return nil, err
			}
			all = append(all, more...)
		}
		queues = queues[count:]
	}
	return all, nil
}

func (m backlogMeter) measureHost(ctx context.Context, vhost string, queues []running.Queue) ([]Backlog, error) {
	flows, err := m.flowsOf(ctx, vhost)
	if err != nil {
		return nil, err
	}
	drains := map[string]api.Flow{} // by where they lead
	for _, f := range flows {
		if strings.HasPrefix(f.Name, rabbitmq.DrainPrefix) {
			drains[f.To] = f
		}
	}
	var streams *running.Streams
	if slices.ContainsFunc(queues, running.Queue.IsStream) {
		streams, err = running.DialStreams(m.broker, vhost)
		if err != nil {
			return nil, err
		}
		defer streams.Close()
	}
	all := make([]Backlog, len(queues))
	var measuring sync.WaitGroup
	slots := make(chan struct{}, streamsAtOnce)
	for i, q := range queues {
		f := drains[message.Queue(q.Name).String()]
		all[i] = Backlog{VHost: vhost, Queue: q.Name, Left: q.Messages, Flow: f.Name, State: f.State, Error: f.Error}
		if !q.IsStream() {
			continue
		}
		slots <- struct{}{}
		measuring.Go(func() {
			defer func() { <-slots }()
			left, err := streams.CountAfter(ctx, q.Name, f.Offset)
			all[i].Left = &left
			if err != nil {
				all[i].Left, all[i].Error = nil, "cannot find the stream's end: "+err.Error()
			}
		})
	}
	measuring.Wait()
	return all, ctx.Err()
}
