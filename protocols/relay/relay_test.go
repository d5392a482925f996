package relay_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	netsmtp "net/smtp"
	"net/textproto"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/protocols/relay"
)

const subscribe = "SUBSCRIBE\nid:1\ndestination:jobs\nack:client-individual\nreceipt:subscribed\n\n\x00"

func job(size int) *message.Message {
	return &message.Message{Destination: jobs, Body: bytes.Repeat([]byte("x"), size)}
}

func TestAClientKeepsItsAddressAndIdentity(t *testing.T) {
	p := elected(t, policy.Settings{})
	users := access.Config{Guest: true, Users: map[string]access.Account{"shop": {Password: "s", Grants: access.Grants{Rights: access.Rights{Write: []string{"jobs"}}}}}}
	check(errors.Join(p.near.Users.Replace(users), p.far.Users.Replace(users)))
	s := p.near.stomp(t, "")
	s.expect(t, "CONNECTED", "version:1.2")
	if got := p.far.Connections()[0]; got.Remote != s.LocalAddr().String() || got.Node != "near" || got.User != "guest" || got.Protocol != "stomp" {
		t.Errorf("the serving node has %+v for the client at %s", got, s.LocalAddr())
	}

	shop := p.near.dial(t, client.Options{User: "shop", Password: "s", ClientID: "till"})
	check(shop.Send(t.Context(), "jobs", client.Text("one")))
	if m := p.far.Receive(jobs, 1)[0]; m.Sender != "shop" {
		t.Errorf("the sender is %q", m.Sender)
	}
	if _, err := shop.Get(t.Context(), "jobs", ""); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("reading without the right: %v", err)
	}
	_, err := client.Dial(t.Context(), "sluice://"+p.near.addrs["native"], &client.Options{ClientID: "till", NoReconnect: true})
	if !errors.Is(err, client.ErrLocked) {
		t.Errorf("taking a client id that is in use: %v", err)
	}
	if got := p.near.Connections(); len(got) > 0 {
		t.Errorf("the node that only passes clients on has %+v", got)
	}
}

func TestOnlyTheHubsOwnUsersNeedNoAccountOnTheServingNode(t *testing.T) {
	p := elected(t, policy.Settings{})
	check(p.near.Users.Replace(access.Config{Users: map[string]access.Account{"embedded": {Password: "s", Admin: true}}}))
	_, err := client.Dial(t.Context(), "sluice://embedded:s@"+p.near.addrs["native"], &client.Options{NoReconnect: true})
	if !errors.Is(err, client.ErrForbidden) || !strings.Contains(err.Error(), "same configuration") {
		t.Errorf("a user that only one node has: %v", err)
	}
	own := must(client.Dial(t.Context(), "sluice://"+p.near.addrs["embedded"], nil))
	defer own.Close()
	check(own.Send(t.Context(), "jobs", client.Text("")))
	if m := p.far.Receive(jobs, 1)[0]; m.Sender != "embedded" {
		t.Errorf("the sender is %q", m.Sender)
	}
}

func TestWhatAnAMQPClientAgreedHoldsOnTheServingNode(t *testing.T) {
	p := elected(t, policy.Settings{})
	conn := must(amqp091.DialConfig("amqp://"+p.near.addrs["amqp"], amqp091.Config{FrameSize: 4096}))
	defer conn.Close()
	ch := must(conn.Channel())
	cancelled := ch.NotifyCancel(make(chan string, 1))
	queue := must(ch.QueueDeclare("made", true, false, false, false, nil)).Name
	deliveries := must(ch.Consume(queue, "mine", true, false, false, false, nil))
	body := bytes.Repeat([]byte("0123456789"), 100_000)
	check(ch.Publish("", queue, false, false, amqp091.Publishing{Body: body}))
	if d := <-deliveries; !bytes.Equal(d.Body, body) {
		t.Errorf("got %d bytes", len(d.Body))
	}
	must(ch.QueueDelete(queue, false, false, false))
	if tag := <-cancelled; tag != "mine" {
		t.Errorf("the cancel names %q", tag)
	}
}

func TestAClientWaitsOutAnElection(t *testing.T) {
	p := newPair(t, policy.Settings{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := relay.TryServingNode(ctx, p.near, "/", nil); refusal.CodeOf(err) != refusal.Unavailable || !strings.Contains(err.Error(), "majority") {
		t.Errorf("with no serving node: %v", err)
	}
	before := p.asked.Load()
	s := p.near.stomp(t, "SEND\ndestination:jobs\nreceipt:early\n\nsent ahead\x00")
	eventually(t, "the client to wait", func() bool { return p.asked.Load() > before })
	close(p.elected)
	s.expect(t, "CONNECTED", "")
	s.expect(t, "RECEIPT", "early")
}

func TestALostNodeLeavesOnlyWholeFramesAndAGoodbye(t *testing.T) {
	// Inside a length, inside a small write, and inside each part of a large body.
	for _, cut := range []int64{0, 2, 40, 20_000, 200_050} {
		t.Run(fmt.Sprint("STOMP after ", cut), func(t *testing.T) {
			p := elected(t, policy.Settings{})
			s := p.near.stomp(t, subscribe)
			s.expect(t, "CONNECTED", "")
			s.expect(t, "RECEIPT", "")
			p.left.Store(cut)
			p.far.Send(job(200_000))
			s.expect(t, "ERROR", `lost contact with node "far"`)
			if rest := must(io.ReadAll(s.in)); len(bytes.TrimSpace(rest)) > 0 {
				t.Errorf("after the error came %.100q", rest)
			}
		})
		t.Run(fmt.Sprint("AMQP after ", cut), func(t *testing.T) {
			p := elected(t, policy.Settings{})
			conn := must(amqp091.Dial("amqp://" + p.near.addrs["amqp"]))
			closed := conn.NotifyClose(make(chan *amqp091.Error, 1))
			must(must(conn.Channel()).Consume("jobs", "", false, false, false, false, nil))
			p.left.Store(cut)
			p.far.Send(job(300_000))
			if reason := <-closed; reason.Code != amqp091.ConnectionForced || !reason.Server {
				t.Errorf("the connection ended with %v", reason)
			}
		})
		t.Run(fmt.Sprint("native after ", cut), func(t *testing.T) {
			p := elected(t, policy.Settings{})
			c := p.near.dial(t, client.Options{})
			must(c.Subscribe(t.Context(), "jobs", nil))
			p.left.Store(cut)
			p.far.Send(job(300_000))
			<-c.Done()
			if !strings.Contains(c.Err().Error(), `lost contact with node "far"`) {
				t.Errorf("the connection ended with %v", c.Err())
			}
		})
	}
}

func TestOnlyAClientThatLeavesFailsItsDeliveries(t *testing.T) {
	for name, test := range map[string]struct {
		end      func(*testing.T, *pair, stomper)
		failures int
	}{
		"the client hangs up": {func(_ *testing.T, _ *pair, s stomper) { s.Close() }, 1},
		"its node stops": {func(t *testing.T, p *pair, s stomper) {
			p.near.stop()
			s.expect(t, "ERROR", "the hub is stopping")
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p := elected(t, policy.Settings{})
			s := p.near.stomp(t, subscribe)
			s.expect(t, "CONNECTED", "")
			s.expect(t, "RECEIPT", "")
			p.far.Send(job(1))
			s.expect(t, "MESSAGE", "")
			test.end(t, p, s)
			d := must(must(p.far.dial(t, client.Options{}).Subscribe(t.Context(), "jobs", nil)).Next(t.Context()))
			if d.Failures != test.failures || !d.Redelivered {
				t.Errorf("it came back with %d failures, redelivered %v", d.Failures, d.Redelivered)
			}
		})
	}
}

func TestTheLastWordsOfAClientThatHangsUpCount(t *testing.T) {
	p := elected(t, policy.Settings{})
	p.far.Send(job(1))
	s := p.near.stomp(t, "SUBSCRIBE\nid:1\ndestination:jobs\nack:client-individual\n\n\x00")
	s.expect(t, "CONNECTED", "")
	id := regexp.MustCompile(`\nack:(\d+)`).FindStringSubmatch(s.expect(t, "MESSAGE", ""))[1]
	fmt.Fprintf(s, "ACK\nid:%s\nreceipt:unread\n\n\x00", id)
	s.Close()
	eventually(t, "the connection to end", func() bool {
		return !strings.Contains(fmt.Sprint(p.far.Connections()), "stomp")
	})
	if got := p.far.Destination(jobs); got.Acknowledged != 1 || got.Ready != 0 {
		t.Errorf("the queue has %+v", got)
	}
}

func TestDispatchAcrossNodes(t *testing.T) {
	for dispatch, want := range map[string][2]int{"round-robin": {5, 5}, "ordered": {10, 0}, "local-first": {0, 10}} {
		t.Run(dispatch, func(t *testing.T) {
			p := elected(t, policy.Settings{Dispatch: dispatch})
			for _, n := range []*node{p.near, p.far} {
				must(n.dial(t, client.Options{}).Subscribe(t.Context(), "jobs", nil))
			}
			for range 10 {
				p.far.Send(job(1))
			}
			held := map[string]int{}
			for _, conn := range p.far.Connections() {
				for _, consumer := range conn.Consumers {
					held[conn.Node] += consumer.Unacknowledged
				}
			}
			if got := [2]int{held["near"], held["far"]}; got != want {
				t.Errorf("the first consumer, which is passed on, and the second hold %v, want %v", got, want)
			}
		})
	}
}

func TestMailIsStoredByTheServingNode(t *testing.T) {
	p := elected(t, policy.Settings{})
	const mail = "Subject: hello\r\n\r\nA line.\r\n"
	codeOf := func(to string) int {
		err := netsmtp.SendMail(p.near.addrs["smtp"], nil, "a@example.org", []string{to}, []byte(mail))
		if reply, ok := errors.AsType[*textproto.Error](err); ok {
			return reply.Code
		}
		check(err)
		return 250
	}
	if got := codeOf("jobs@example.org"); got != 250 {
		t.Fatalf("a mail got %d", got)
	}
	m := p.far.Receive(jobs, 1)[0]
	if from, _ := m.Properties.Get("mail_envelope_from"); string(m.Body) != mail || m.Sender != "smtp" || from.String() != "a@example.org" {
		t.Errorf("stored %+v", m)
	}
	if got := codeOf("files@example.org"); got != 554 {
		t.Errorf("a mail that the serving node refuses got %d", got)
	}
	p.far.Disk("/").Hold()
	answered := make(chan int)
	go func() { answered <- codeOf("jobs@example.org") }()
	eventually(t, "the mail to arrive", func() bool { return p.far.Destination(jobs).Enqueued == 2 })
	p.left.Store(0)
	p.far.Disk("/").Release()
	if got := <-answered; got != 451 {
		t.Errorf("a mail whose fate is unknown got %d", got)
	}
}
