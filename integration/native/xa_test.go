// Package native tests the built binary through the native protocol: two-phase
// commit across crashes, and links between hubs.
package native

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 2*hubtest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func url(hub *hubtest.Hub) string { return "sluice://guest:guest@" + hub.Addr("native") }

func dial(t *testing.T, hub *hubtest.Hub, options *client.Options) *client.Client {
	t.Helper()
	c, err := client.Dial(patience(t), url(hub), options)
	hubtest.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func waiting(t *testing.T, c *client.Client, queue string) (bodies []string) {
	t.Helper()
	for m, err := range c.Browse(patience(t), queue, "") {
		hubtest.Must(t, err)
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

// A transfer takes one message from its queue in, and sends two to out.
type transfer struct {
	*testing.T
	ctx          context.Context
	hub          *hubtest.Hub
	c            *client.Client
	tx           *client.Tx
	xid, in, out string
}

func (x *transfer) connect() { x.c = dial(x.T, x.hub, &client.Options{NoReconnect: true}) }

// steps are the protocol's steps, in order.
func (x *transfer) steps(commit bool) []func() error {
	flushed := func(err error) error { return errors.Join(err, x.c.Flush(x.ctx)) }
	return []func() error{
		func() (err error) {
			x.tx, err = x.c.Begin(x.ctx)
			return flushed(err)
		},
		func() error {
			return flushed(errors.Join(x.tx.Send(x.ctx, x.out, client.Text("one")), x.tx.Send(x.ctx, x.out, client.Text("two"))))
		},
		func() error {
			d, err := x.c.Get(x.ctx, x.in, "")
			if err != nil {
				return err
			}
			return flushed(x.tx.Ack(d))
		},
		func() error { return x.tx.Prepare(x.ctx, x.xid) },
		func() error {
			_, err := x.c.Recover(x.ctx)
			return err
		},
		func() error { return x.resolve(commit) },
	}
}

const prepareStep, resolveStep = 3, 5

func (x *transfer) resolve(commit bool) error {
	if commit {
		return x.c.CommitPrepared(x.ctx, x.xid)
	}
	return x.c.RollbackPrepared(x.ctx, x.xid)
}

// state fails the test if the transaction has had only a part of its effect.
func (x *transfer) state() string {
	x.Helper()
	xids, err := x.c.Recover(x.ctx)
	hubtest.Must(x.T, err)
	got := fmt.Sprint(slices.Contains(xids, x.xid), waiting(x.T, x.c, x.in), waiting(x.T, x.c, x.out))
	state, whole := map[string]string{"false [job] []": "undone", "true [] []": "prepared", "false [] [one two]": "committed"}[got]
	if !whole {
		x.Fatalf("whether %q is prepared, and its queues: %s", x.xid, got)
	}
	return state
}

// One kill meets many transfers, which stand after each step, or are in the middle of it.
func TestXASurvivesAKillAtEveryStep(t *testing.T) {
	hub, ctx := hubtest.Start(t, ""), patience(t)
	for round, pause := range []time.Duration{0, 200 * time.Microsecond, 2 * time.Millisecond} {
		type scene struct {
			*transfer
			step           int
			commit, racing bool
			answer         chan error
			outcome        string
		}
		var scenes []*scene
		for n := range 4 * (resolveStep + 1) {
			name := fmt.Sprint(round, ".", n)
			s := &scene{step: n / 4, commit: n&1 == 0, racing: n&2 == 0, answer: make(chan error, 1)}
			s.transfer = &transfer{T: t, ctx: ctx, hub: hub, xid: "\x00\xff" + name, in: "in." + name, out: "out." + name}
			s.connect()
			hubtest.Must(t, s.c.Send(ctx, s.in, client.Text("job")))
			for _, step := range s.steps(s.commit)[:s.step] {
				hubtest.Must(t, step())
			}
			if !s.racing {
				hubtest.Must(t, s.steps(s.commit)[s.step]())
				s.answer <- nil
			}
			scenes = append(scenes, s)
		}
		for _, s := range scenes {
			if s.racing {
				go func() { s.answer <- s.steps(s.commit)[s.step]() }()
			}
		}
		time.Sleep(pause)
		hub.Kill()
		hub.Start()

		outcomes := map[bool]string{true: "committed", false: "undone"}
		for _, s := range scenes {
			after := func(step int) string {
				switch {
				case step < prepareStep:
					return "undone"
				case step < resolveStep:
					return "prepared"
				}
				return outcomes[s.commit]
			}
			answered := <-s.answer == nil
			s.connect()
			state := s.state()
			if state != after(s.step) && (answered || state != after(s.step-1)) {
				t.Fatalf("killed at step %d (answered: %t, to commit: %t), the transaction is %s", s.step, answered, s.commit, state)
			}
			if err := s.resolve(s.commit); state == "prepared" && err != nil || state != "prepared" && !errors.Is(err, client.ErrNotFound) {
				t.Fatalf("ending a transaction that is %s gives %v", state, err)
			} else if state == "prepared" {
				state = outcomes[s.commit]
			}
			s.outcome = state
		}

		hub.Kill()
		hub.Start()
		for _, s := range scenes {
			s.connect()
			if got := s.state(); got != s.outcome {
				t.Fatalf("after another kill a transaction is %s, and was %s", got, s.outcome)
			}
		}
	}
}
