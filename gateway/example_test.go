package gateway_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/gateway"
)

// A roster is a source with one item for each name. It serves as its own settings.
type roster struct {
	acquisition.From `yaml:",inline"`
	Names            []string `yaml:"names" setting:"required"`
}

func (r *roster) NewSource(acquisition.Env) (acquisition.Source, error) { return r, nil }
func (r *roster) Probe(context.Context) error                           { return nil }
func (r *roster) Close() error                                          { return nil }

// Poll offers every name each time. The hub knows by the key which it has taken.
func (r *roster) Poll(ctx context.Context, in acquisition.Intake) error {
	for _, name := range r.Names {
		if err := in.Put(ctx, acquisition.Item{Key: name, Messages: []*message.Message{client.Text(name)}}); err != nil {
			return err
		}
	}
	return nil
}

// A board is a sink that hands each body to the program.
type board struct {
	endpoint.Settings `yaml:",inline"`
	lines             chan<- string
}

func (b *board) NewSink(distribution.Env) (distribution.Sink, error)  { return b, nil }
func (b *board) Connect(context.Context) (distribution.Writer, error) { return b, nil }
func (b *board) Close() error                                         { return nil }

func (b *board) Write(ctx context.Context, d *distribution.Delivery) error {
	select {
	case b.lines <- string(d.Message.Body):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A suffix is a step that adds to each body.
type suffix struct {
	Text string `yaml:"text" setting:"required"`
}

func (s *suffix) Open(step.Env) (step.Step, error) { return s, nil }

func (s *suffix) Run(_ context.Context, m *message.Message) ([]*message.Message, error) {
	m.Body = []byte(string(m.Body) + s.Text)
	return step.Pass(m)
}

const settings = `
queues:
  greetings:
    steps: [suffix: {text: "!"}]
flows:
  arrivals:
    from: {url: "roster:", names: [Ada, Grace]}
    to: /queue/names
  greetings:
    from: /queue/greetings
    to: "board:"
`

// A hub inside the program, with no port open. The program's own source feeds a
// queue, its client works on that, and its own step and sink get the results.
func Example() {
	ctx, lines := context.Background(), make(chan string, 2)
	data, err := os.MkdirTemp("", "hub")
	check(err)
	defer func() { check(os.RemoveAll(data)) }()

	config, err := gateway.Parse("sluice.yaml", []byte(settings), gateway.Options{
		Data: data, NoListeners: true,
		Sources: []acquisition.Scheme{{Names: []string{"roster"}, Every: time.Minute, New: func() acquisition.Config { return new(roster) }}},
		Sinks:   []distribution.Scheme{{Names: []string{"board"}, New: func() distribution.Config { return &board{lines: lines} }}},
		Steps:   []step.Kind{{Name: "suffix", New: func() step.Settings { return new(suffix) }}},
	})
	check(err)
	hub, err := gateway.Start(ctx, config, slog.New(slog.DiscardHandler))
	check(err)
	defer hub.Close()

	c, err := hub.Connect(ctx, nil)
	check(err)
	defer c.Close()
	names, err := c.Subscribe(ctx, "/queue/names", nil)
	check(err)
	for range 2 {
		name, err := names.Next(ctx)
		check(err)
		check(c.Send(ctx, "/queue/greetings", client.Text("Hello, "+string(name.Body))))
		check(name.Ack())
		fmt.Println(<-lines)
	}
	// Output:
	// Hello, Ada!
	// Hello, Grace!
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
