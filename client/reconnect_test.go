package client_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
)

func TestSendsWhoseConfirmsWereLostArriveOnce(t *testing.T) {
	for name, fault := range map[string]func(*hub){"cut": (*hub).cut, "crash": (*hub).crash} {
		t.Run(name, func(t *testing.T) {
			h, bodies := start(t, nil), numbers(6000)
			c := h.dial(nil)
			for i, body := range bodies {
				switch i % 2000 {
				case 500:
					must(t, c.Flush(h.ctx))
					h.mute()
				case 1000:
					h.await("jobs", i, 0)
				case 1500:
					fault(h)
				}
				must(t, c.Post(h.ctx, "jobs", client.Text(body), nil))
			}
			must(t, c.Flush(h.ctx))
			h.holds(c, "jobs", bodies...)
		})
	}
}

func TestASendWhoseRefusalWasLostIsNotTakenForAccepted(t *testing.T) {
	h := start(t, tiny)
	c := h.dial(nil)
	h.mute()
	must(t, c.Post(h.ctx, "small", client.Text("refused"), nil))
	must(t, c.Post(h.ctx, "jobs", client.Text("accepted"), nil))
	h.await("jobs", 1, 0)
	h.cut()
	fails(t, c.Flush(h.ctx), client.ErrFull)
	h.holds(c, "jobs", "accepted")
}

func TestAnOrderedClientWaitsForRoom(t *testing.T) {
	h, bodies := start(t, small(10)), numbers(30)
	c := h.dial(&client.Options{Ordered: true})
	for _, body := range bodies {
		must(t, c.Post(h.ctx, "small", client.Text(body), nil))
	}
	h.await("small", 10, 0)
	s := h.subscribe(h.dial(nil), "small", nil)
	for _, body := range bodies {
		must(t, h.next(s, body).Ack())
	}
	must(t, c.Flush(h.ctx))
	fails(t, c.Send(h.ctx, "small", &client.Message{UserID: "another"}), client.ErrInvalid)
}

func TestSubscriptionsAreRestored(t *testing.T) {
	h := start(t, nil)
	c := h.dial(&client.Options{ClientID: "till"})
	temporary, err := c.TemporaryQueue(h.ctx)
	must(t, err)
	h.send(c, "jobs", "one", "two")
	queue, topic, private := h.subscribe(c, "jobs", nil), h.subscribe(c, "/topic/news", nil), h.subscribe(c, temporary, nil)
	old := h.next(queue, "one")
	h.crash()

	h.send(c, "/topic/news", "after")
	h.next(topic, "after")
	fails(t, old.Ack(), client.ErrConnectionLost)
	again := h.next(queue, "one")
	equal(t, "redelivered", again.Redelivered, true)
	equal(t, "the entry", again.Entry, old.Entry)
	h.next(queue, "two")
	_, err = private.Next(h.ctx)
	fails(t, err, client.ErrConnectionLost)
}

func TestASilentHubIsLeftAndItsOldConnectionEnded(t *testing.T) {
	h := start(t, nil)
	c := h.dial(&client.Options{Heartbeat: time.Second, ClientID: "till"})
	s := h.subscribe(c, "jobs", &client.SubscribeOptions{Exclusive: true})
	h.mute()
	h.send(c, "jobs", "one")
	h.next(s, "one")
}

func TestACommitWhoseAnswerWasLostLearnsItsOutcome(t *testing.T) {
	h := start(t, tiny)
	c := h.dial(nil)
	commit := func(to string, handled func()) error {
		tx, err := c.Begin(h.ctx)
		must(t, err)
		must(t, tx.Send(h.ctx, to, client.Text(to)))
		h.mute()
		var committing sync.WaitGroup
		committing.Go(func() { err = tx.Commit(h.ctx) })
		handled()
		h.cut()
		committing.Wait()
		return err
	}
	must(t, commit("jobs", func() { h.await("jobs", 1, 0) }))
	fails(t, commit("small", func() {
		for h.core.Load().Destination(message.Queue("small")).Refused == 0 && h.ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}), client.ErrRolledBack)

	tx, err := c.Begin(h.ctx)
	must(t, err)
	must(t, tx.Send(h.ctx, "jobs", client.Text("lost")))
	h.cut()
	must(t, c.Flush(h.ctx))
	fails(t, tx.Commit(h.ctx), client.ErrRolledBack, client.ErrConnectionLost)
	h.holds(c, "jobs", "jobs")
}

func TestTheClientFailsOverToTheNextURL(t *testing.T) {
	first, second := start(t, nil), start(t, nil)
	c := second.dial(&client.Options{Failover: []string{first.url}})
	second.down.Store(true)
	second.cut()
	second.send(c, "jobs", "one")
	first.await("jobs", 1, 0)
	equal(t, "the hub that a new client finds", second.dial(&client.Options{Failover: []string{first.url}}).Hub(), c.Hub())
}

func TestWaitingForAHubSaysWhy(t *testing.T) {
	h := start(t, nil)
	c, once := h.dial(nil), h.dial(&client.Options{NoReconnect: true})
	h.down.Store(true)
	h.cut()
	<-once.Done()
	fails(t, once.Send(h.ctx, "jobs", client.Text("")), client.ErrConnectionLost)
	for err := error(nil); err == nil || !strings.Contains(err.Error(), "connecting to 127.0.0.1"); {
		must(t, h.ctx.Err())
		ctx, cancel := context.WithTimeout(h.ctx, 20*time.Millisecond)
		err = c.Flush(ctx)
		cancel()
		fails(t, err, context.DeadlineExceeded)
	}

	must(t, h.core.Load().Users.Replace(access.Config{}))
	h.down.Store(false)
	<-c.Done()
	fails(t, c.Err(), client.ErrForbidden)
}
