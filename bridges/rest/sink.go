package rest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/bridges/internal/hop"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/archive"
)

// batchBytes stays below the limit that proxies commonly put on a request.
const batchBytes = 512 << 10

// To is the settings of the sink.
type To struct {
	endpoint.Settings `yaml:",inline"`
	VHost             string `yaml:"vhost" default:"/" doc:"The virtual host on the far hub."`
	Destination       string `yaml:"destination" doc:"Where messages go on the far hub; a template. By default, to the destination that each was sent to here."`
	bridges.Sending   `yaml:",inline"`
}

// Sink returns the scheme rest+http: for a flow's to.
func Sink() distribution.Scheme {
	return distribution.Scheme{Names: names, ClearLinks: []string{"rest+http"}, Doc: "Sends each message to another hub's HTTP API, exactly once.", New: func() distribution.Config { return new(To) }}
}

// Validate implements distribution.Config.
func (t *To) Validate() error { return cmp.Or(hop.CheckWindow(t.Sending), t.Settings.Validate()) }

// NewSink implements distribution.Config.
func (t *To) NewSink(env distribution.Env) (distribution.Sink, error) {
	route, err := hop.NewRoute(env, t.Destination)
	if err != nil {
		return nil, err
	}
	return &bridges.Sink{
		Target: env.Target, Settings: t.Sending,
		Look: func(ctx context.Context) error { return look(ctx, env.Target, t.VHost) },
		Open: func(ctx context.Context, w *bridges.Window) (bridges.Link, error) {
			far, err := reach(ctx, env.Target, t.VHost)
			if err != nil {
				return nil, err
			}
			return &link{far: far, route: route, window: w, sent: make(chan struct{}, 1), limit: batchBytes}, nil
		},
	}, nil
}

// A link has one request under way, and gathers the next meanwhile. So nothing overtakes.
type link struct {
	far    *hub
	route  *hop.Route
	window *bridges.Window
	poster sync.WaitGroup
	sent   chan struct{}
	limit  int // of a batch; the poster's own

	mu      sync.Mutex
	waiting []outgoing
	size    int
	posting bool
}

type outgoing struct {
	n    uint64
	line []byte
}

func (l *link) Send(ctx context.Context, n uint64, d *distribution.Delivery) error {
	m, err := l.route.Forward(d, l.far.identity)
	if err != nil {
		return err
	}
	if m == nil {
		l.window.Answer(n, nil)
		return nil
	}
	next, name := outgoing{n, archive.AppendJSON(nil, archive.Entry{Message: m, ID: d.Key})}, l.route.Link(d)
	for !l.add(ctx, name, next) {
		select {
		case <-l.sent:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// add reports whether there was room.
func (l *link) add(ctx context.Context, name string, next outgoing) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size > 2*batchBytes {
		return false
	}
	l.waiting, l.size = append(l.waiting, next), l.size+len(next.line)
	if !l.posting {
		l.posting = true
		l.poster.Go(func() {
			for batch := l.nextBatch(0); len(batch) > 0; {
				answered, err := l.post(ctx, name, batch)
				if err != nil {
					l.window.Fail(err)
					return
				}
				batch = l.nextBatch(answered)
			}
		})
	}
	return true
}

// nextBatch first drops the messages that have been answered.
func (l *link) nextBatch(answered int) []outgoing {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, each := range l.waiting[:answered] {
		l.size -= len(each.line)
	}
	clear(l.waiting[:answered])
	l.waiting = l.waiting[answered:]
	select {
	case l.sent <- struct{}{}:
	default:
	}
	count := 0
	for size := 0; count < len(l.waiting) && (count == 0 || size+len(l.waiting[count].line) <= l.limit); count++ {
		size += len(l.waiting[count].line)
	}
	l.posting = count > 0
	return l.waiting[:count]
}

// post gives the first messages of a batch their outcome. A refusal that may pass,
// such as that of a full queue, ends the link, so that nothing overtakes the message.
func (l *link) post(ctx context.Context, name string, batch []outgoing) (answered int, err error) {
	var body []byte
	for _, each := range batch {
		body = append(body, each.line...)
	}
	answer, err := call[struct {
		Accepted int
		Refusal  *refusal
	}](ctx, l.far, request{path: "/messages/batch", query: map[string]string{"link": name}, mediaType: "application/jsonl", body: body})
	switch proxy, refused := errors.AsType[*refusal](err); {
	case refused && proxy.Status == http.StatusRequestEntityTooLarge && len(batch) > 1:
		l.limit = len(body) / 2
		return 0, nil
	case refused && proxy.Status == http.StatusRequestEntityTooLarge:
		answer.Refusal = proxy
	case err != nil:
		return 0, err
	case answer.Accepted < 0 || answer.Accepted > len(batch) || (answer.Accepted == len(batch)) != (answer.Refusal == nil):
		return 0, errors.New("the answer does not account for the messages that were sent; check url")
	}
	for _, each := range batch[:answer.Accepted] {
		l.window.Answer(each.n, nil)
	}
	switch r := answer.Refusal; {
	case r == nil:
		return answer.Accepted, nil
	case r.Status != http.StatusRequestEntityTooLarge && r.Status != http.StatusUnprocessableEntity:
		return answer.Accepted, r.summarized()
	}
	l.window.Answer(batch[answer.Accepted].n, distribution.Reject(answer.Refusal.summarized()))
	return answer.Accepted + 1, nil
}

// Close comes after the window has failed, which has ended the poster's context.
func (l *link) Close() error {
	l.poster.Wait()
	l.far.close()
	return nil
}
