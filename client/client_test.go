package client_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/native"
)

func numbers(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

// tiny has a queue that refuses every message.
var tiny = map[string]policy.Settings{"small": {MaxBytes: new(int64(1))}}

func small(limit int64) map[string]policy.Settings {
	return map[string]policy.Settings{"small": {MaxMessages: &limit}}
}

func TestAMessageComesBackAsItWasSent(t *testing.T) {
	h := start(t, nil)
	c := h.dial(nil)
	sent := client.Message{
		Destination: message.Queue("jobs"), ID: "id", CorrelationID: "c", ReplyTo: "/queue/r", Type: "t", ContentType: "a/b", ContentEncoding: "gzip",
		AppID: "app", UserID: "guest", Persistence: message.Persistent, Priority: message.PriorityOf(7), BodyKind: message.OpaqueBody,
		Timestamp: time.UnixMilli(-1500), TTL: message.TTLOf(time.Hour), Body: bytes.Repeat([]byte{0, 255, 1}, 1<<20),
		Properties: message.Properties{
			{Name: "small", Value: message.SizedInt(message.KindInt16, -3)}, {Name: "price", Value: message.Decimal(1999, 2)},
			{Name: "list", Value: message.Array(message.Float(1.5), message.Bytes([]byte{0}))}, {Name: "nothing"},
		},
	}
	must(t, c.Send(h.ctx, "", &sent))
	got, err := c.Get(h.ctx, "jobs", "small = -3")
	must(t, err)
	equal(t, "the sender", got.Sender, "guest")
	if diff := cmp.Diff(sent, got.Message, cmpopts.EquateComparable(message.Value{}), cmp.Comparer(bytes.Equal),
		cmpopts.IgnoreFields(sent, "Serial", "Sender", "Received")); diff != "" {
		t.Fatal(diff)
	}
	must(t, got.AckWait(h.ctx))
	fails(t, got.Ack(), client.ErrSettled)
	got, err = c.Get(h.ctx, "jobs", "")
	must(t, err)
	equal(t, "what an empty queue gives", got, nil)
}

func TestNothingIsConfirmedBeforeItIsOnDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := brokertest.New(t, policy.Config{})
		server := &native.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: slog.New(slog.DiscardHandler), DefaultUser: access.System("test")}}
		var serving sync.WaitGroup
		defer serving.Wait()
		c, err := client.Dial(t.Context(), "sluice://pipe", &client.Options{Dial: func(context.Context, string) (net.Conn, error) {
			near, far := net.Pipe()
			serving.Go(func() { server.ServeConn(t.Context(), far) })
			return near, nil
		}})
		must(t, err)
		defer c.Close()
		const syncTime = 20 * time.Second
		start := time.Now()
		time.AfterFunc(syncTime, hub.Disk("/").Hold())
		must(t, c.Send(t.Context(), "jobs", client.Text("one")))
		equal(t, "the wait for the answer", time.Since(start), syncTime)
	})
}

func TestARefusalNamesItsCauseAndLeavesTheClientInUse(t *testing.T) {
	h := start(t, small(1))
	c := h.dial(&client.Options{NoReconnect: true})
	h.send(c, "small", "one")
	fails(t, c.Send(h.ctx, "small", client.Text("two")), client.ErrFull)
	fails(t, c.Send(h.ctx, "jobs", client.Bytes(make([]byte, 4<<20+1))), client.ErrTooLarge)
	fails(t, c.Send(h.ctx, "jobs", &client.Message{ID: strings.Repeat("x", 300<<10)}), client.ErrTooLarge)
	fails(t, c.Send(h.ctx, "jobs", &client.Message{ID: strings.Repeat("x", 6<<20)}), client.ErrTooLarge)
	fails(t, c.Send(h.ctx, "/topic/unheard", client.Text(""), client.Mandatory()), client.ErrNotFound)
	fails(t, c.Send(h.ctx, "/exchange/none", client.Text("")), client.ErrNotFound)
	fails(t, c.Send(h.ctx, "/nonsense/x", client.Text("")), client.ErrInvalid)
	fails(t, c.Send(h.ctx, "", client.Text("")), client.ErrInvalid)
	fails(t, c.Send(h.ctx, "jobs", &client.Message{UserID: "another"}), client.ErrInvalid)
	for o, kind := range map[client.SubscribeOptions]error{
		{Selector: "a >"}: client.ErrInvalid, {Durable: true}: client.ErrInvalid, {Selector: strings.Repeat(" ", 1<<20)}: client.ErrTooLarge,
	} {
		_, err := c.Subscribe(h.ctx, "jobs", &o)
		fails(t, err, kind)
	}
	fails(t, c.Unsubscribe(h.ctx, "none"), client.ErrNotFound)

	must(t, c.Post(h.ctx, "small", client.Text("two"), nil))
	must(t, c.Post(h.ctx, "jobs", client.Text("fine"), nil))
	fails(t, c.Flush(h.ctx), client.ErrFull)
	must(t, c.Flush(h.ctx))
	h.holds(c, "jobs", "fine")
	must(t, c.Post(h.ctx, "small", client.Text("two"), nil))
	fails(t, c.Close(), client.ErrFull)
	fails(t, c.Send(h.ctx, "jobs", client.Text("")), client.ErrClosed)
}

func TestDialSaysWhatIsWrongAndKeepsThePasswordOut(t *testing.T) {
	h := start(t, nil)
	h.dial(&client.Options{ClientID: "till"})
	address := strings.TrimPrefix(h.url, "sluice://guest:guest@")
	for url, want := range map[string]string{
		"sluice://guest:s3cret@" + address:       "login refused",
		"sluice://guest:s3cret/@" + address:      "as %XX",
		"sluice://localhost:1/s3cret@" + address: "as %XX",
		"amqp://guest:s3cret@" + address:         "sluice://HOST:16010",
		"guest:s3cret@" + address:                "sluice://HOST:16010",
		"sluices://guest:s3cret@" + address:      "TLS",
		h.url + "/missing":                       `no virtual host "missing"`,
		h.url:                                    `client id "till" is in use`,
	} {
		_, err := client.Dial(h.ctx, url, &client.Options{ClientID: "till"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gives %v, want %q", url, err, want)
		}
	}
	equal(t, "another virtual host has the same identity", h.dial(&client.Options{VHost: "other"}).Hub() == h.dial(nil).Hub(), false)
}

func TestABusyWorkerHoldsNoMessageBack(t *testing.T) {
	h := start(t, nil)
	c := h.dial(nil)
	h.send(c, "jobs", "one", "two", "three")
	slow := h.subscribe(c, "jobs", &client.SubscribeOptions{Prefetch: 1})
	h.next(slow, "one")
	must(t, c.Flush(h.ctx))
	fast := h.subscribe(c, "jobs", &client.SubscribeOptions{Prefetch: 1})
	h.next(fast, "two")
	h.next(fast, "three")
}

func TestEachOutcomeDoesWhatItSays(t *testing.T) {
	h := start(t, nil)
	c := h.dial(nil)
	h.send(c, "jobs", "one")
	s := h.subscribe(c, "jobs", nil)
	must(t, h.next(s, "one").Release(time.Millisecond))
	d := h.next(s, "one")
	equal(t, "redelivered", d.Redelivered, true)
	equal(t, "the failures after a release", d.Failures, 0)
	must(t, d.Requeue())
	d = h.next(s, "one")
	equal(t, "the failures after a requeue", d.Failures, 1)
	must(t, d.Reject("no such customer"))
	detail, _ := h.next(h.subscribe(c, "dead", nil), "one").Properties.Get(message.DeadDetailProperty)
	equal(t, "the detail", detail.String(), "no such customer")
}

func TestWhatTheProgramNeverSawIsNotAFailedDelivery(t *testing.T) {
	h := start(t, map[string]policy.Settings{"jobs": {FailurePolicy: policy.FailurePolicy{MaxDeliveries: new(1)}}})
	c, bodies := h.dial(nil), numbers(2000)
	h.send(c, "jobs", bodies...)
	worker := h.dial(nil)
	must(t, h.next(h.subscribe(worker, "jobs", nil), "0").Ack())
	must(t, worker.Close())
	h.holds(c, "jobs", bodies[1:]...)
}

func TestHandlersShareASubscriptionAndFailuresComeAgain(t *testing.T) {
	h := start(t, nil)
	c := h.dial(nil)
	h.send(c, "jobs", numbers(500)...)
	s, done := h.subscribe(c, "jobs", &client.SubscribeOptions{Prefetch: 1}), make(chan string, 1000)
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			err := s.Handle(h.ctx, func(_ context.Context, d *client.Delivery) error {
				if d.Failures == 0 {
					return errors.New("not yet")
				}
				done <- string(d.Body)
				return nil
			})
			if !errors.Is(err, client.ErrClosed) {
				t.Error(err)
			}
		})
	}
	h.await("jobs", 0, 0)
	s.Close()
	workers.Wait()
	equal(t, "the number handled", len(done), 500)
}

func TestADurableSubscriptionCollectsWhatItsSelectorPicks(t *testing.T) {
	h := start(t, nil)
	c, options := h.dial(nil), &client.SubscribeOptions{Name: "big", Durable: true, Selector: "total > 100"}
	h.subscribe(c, "/topic/orders.#", options).Close()
	for _, total := range []int64{5, 500} {
		m := client.Text(strconv.FormatInt(total, 10))
		m.Properties.Set("total", message.Int(total))
		must(t, c.Send(h.ctx, "/topic/orders.eu", m))
	}
	h.holds(c, "/subscription/big", "500")
	s := h.subscribe(c, "/topic/orders.#", options)
	equal(t, "the destination", h.next(s, "500").Destination.String(), "/topic/orders.eu")
	fails(t, c.Unsubscribe(h.ctx, "big"), client.ErrLocked)
	s.Close()
	must(t, c.Unsubscribe(h.ctx, "big"))
}

func TestASubscriptionEndsWithItsQueue(t *testing.T) {
	h := start(t, nil)
	s := h.subscribe(h.dial(nil), "jobs", nil)
	_, err := h.core.Load().Session().DeleteQueue("jobs", false, false)
	must(t, err)
	_, err = s.Next(h.ctx)
	fails(t, err, client.ErrNotFound)
}

func TestRequestsGetTheirOwnReplies(t *testing.T) {
	h := start(t, nil)
	c, s := h.dial(nil), h.subscribe(h.dial(nil), "echo", nil)
	var server, callers sync.WaitGroup
	server.Go(func() {
		_ = s.Handle(h.ctx, func(ctx context.Context, d *client.Delivery) error { return d.Reply(ctx, client.Bytes(d.Body)) })
	})
	for _, body := range numbers(50) {
		callers.Go(func() {
			if reply, err := c.Request(h.ctx, "echo", client.Text(body)); err != nil || string(reply.Body) != body {
				t.Errorf("the reply to %s is %v, %v", body, reply, err)
			}
		})
	}
	callers.Wait()
	_, err := c.Request(h.ctx, "/topic/unheard", client.Text(""))
	fails(t, err, client.ErrNotFound)

	callers.Go(func() { _, err = c.Request(h.ctx, "unserved", client.Text("")) })
	h.await("unserved", 1, 0)
	h.cut()
	callers.Wait()
	fails(t, err, client.ErrConnectionLost)
	_, err = c.Request(h.ctx, "echo", client.Text("again"))
	must(t, err)
	s.Close()
	server.Wait()
}

func TestInterceptorsChangeStopAndDrop(t *testing.T) {
	h, stop := start(t, nil), errors.New("stopped")
	c := h.dial(&client.Options{
		OnSend: []client.SendInterceptor{func(_ context.Context, m *client.Message) error {
			m.Properties.Set("trace", message.String("new"))
			if len(m.Body) == 0 {
				return stop
			}
			return nil
		}},
		OnReceive: []client.ReceiveInterceptor{func(_ context.Context, d *client.Delivery) error {
			switch string(d.Body) {
			case "bad":
				return stop
			case "noise":
				return d.Ack()
			}
			d.Body = bytes.ToUpper(d.Body)
			return nil
		}},
	})
	fails(t, c.Send(h.ctx, "jobs", client.Text("")), stop)
	h.send(c, "jobs", "bad", "noise")
	m := client.Text("good")
	m.Properties.Set("trace", message.String("old"))
	must(t, c.Send(h.ctx, "jobs", m))
	equal(t, "the caller's property", m.Properties[0].Value.String(), "old")
	d := h.next(h.subscribe(c, "jobs", nil), "GOOD")
	equal(t, "the property that was sent", d.Properties[0].Value.String(), "new")
	h.await("jobs", 0, 1)
	h.holds(c, "dead", "bad")
}

func TestKeysMakeARepeatHarmlessAcrossClients(t *testing.T) {
	h := start(t, nil)
	for _, body := range []string{"first", "repeat"} {
		c := h.dial(nil)
		must(t, c.Send(h.ctx, "keyed", &client.Message{DedupKey: "k", Body: []byte(body)}))
		must(t, c.Send(h.ctx, "linked", client.Text(body), client.Once("outbox", "row 1")))
		h.holds(c, "keyed", "first")
		h.holds(c, "linked", "first")
	}
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	h := start(t, tiny)
	c := h.dial(nil)
	h.send(c, "jobs", "job")
	s := h.subscribe(c, "jobs", nil)
	begin := func(second string) *client.Tx {
		tx, err := c.Begin(h.ctx)
		must(t, err)
		must(t, tx.Ack(h.next(s, "job")))
		must(t, tx.Send(h.ctx, "results", client.Text("result")))
		_ = tx.Send(h.ctx, second, client.Text("second")) // Commit must notice by itself.
		return tx
	}
	begin("results").Rollback()
	fails(t, begin("small").Commit(h.ctx), client.ErrRolledBack, client.ErrFull)
	fails(t, begin("/exchange/none").Commit(h.ctx), client.ErrRolledBack, client.ErrNotFound)
	fails(t, begin("/nonsense/x").Commit(h.ctx), client.ErrRolledBack, client.ErrInvalid)
	tx := begin("results")
	h.holds(c, "results")
	must(t, tx.Commit(h.ctx))
	fails(t, tx.Commit(h.ctx), client.ErrClosed)
	h.holds(c, "results", "result", "second")
	h.await("jobs", 0, 0)
}

func TestATemporaryTopicIsOpenToSendersAndHasOneReader(t *testing.T) {
	h := start(t, nil)
	owner, other := h.dial(nil), h.dial(nil)
	topic, err := owner.TemporaryTopic(h.ctx)
	must(t, err)
	heard := h.subscribe(owner, topic, nil)
	h.send(other, topic, "hello")
	h.next(heard, "hello")
	_, err = other.Subscribe(h.ctx, topic, nil)
	fails(t, err, client.ErrForbidden)
}
