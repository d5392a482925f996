//go:build interop

package amqp

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	seeds = flag.Int("seeds", 12, "how many random sequences to play on both brokers")
	steps = flag.Int("steps", 150, "how many operations a sequence has")
)

func compareRandomOperations(t *testing.T, hub, rabbit string) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ours, theirs := newPlayer(t, hub, seed), newPlayer(t, rabbit, seed)
			var history []string
			for range *steps {
				got, want := ours.step(), theirs.step()
				if got != want {
					t.Fatalf("after\n%s\nSluice:   %s\nRabbitMQ: %s", strings.Join(history, "\n"), got, want)
				}
				history = append(history, got)
			}
		})
	}
}

// A player makes random calls on one channel and writes down what it sees. Two
// players with the same seed make the same calls for as long as they see the same.
type player struct {
	t      *testing.T
	random *rand.Rand
	prefix string
	conn   *amqp.Connection
	other  *amqp.Connection
	notes  []string
	sent   int
	seen   []amqp.Delivery
	// A sequence has transactions or queues that refuse, never both: a refusal
	// undoes Sluice's whole transaction, and only part of RabbitMQ's.
	transacts bool

	queues    map[string]queueShape // those believed to exist
	exchanges map[string]exchangeShape
	bindings  []binding

	ch         *amqp.Channel
	inTx       bool
	closed     chan *amqp.Error
	returns    chan amqp.Return
	cancels    chan string
	deliveries <-chan amqp.Delivery // of the one consumer, if it runs
	// tag is never used twice: RabbitMQ would credit a consumer with its namesake's acknowledgements.
	tag     string
	bounded bool // the consumer's queue has a length limit
	held    []uint64
	read    map[string]bool // the queues that this channel has read from
}

func newPlayer(t *testing.T, url string, seed int) *player {
	p := &player{
		t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), prefix: fmt.Sprintf("s%d.", seed), transacts: seed%2 == 0,
		queues: map[string]queueShape{}, exchanges: map[string]exchangeShape{},
	}
	for _, conn := range []**amqp.Connection{&p.conn, &p.other} {
		var err error
		*conn, err = amqp.Dial(url)
		p.must(err)
		t.Cleanup(func() { _ = (*conn).Close() })
	}
	p.open()
	for from, to := range map[string]string{"wait": "wait2", "wait2": "a"} {
		_, err := p.ch.QueueDeclare(p.prefix+from, true, false, false, false, dyingTo(p.prefix+to, amqp.Table{"x-message-ttl": 0}))
		p.must(err)
	}
	return p
}

func (p *player) must(err error) {
	if err != nil {
		p.t.Fatalf("%v, after %s", err, p.story())
	}
}

func (p *player) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

func (p *player) chance(percent int) bool { return p.random.IntN(100) < percent }

func pick[T any](p *player, among ...T) T { return among[p.random.IntN(len(among))] }

func (p *player) open() {
	var err error
	p.ch, err = p.conn.Channel()
	p.must(err)
	p.closed = p.ch.NotifyClose(make(chan *amqp.Error, 1))
	p.returns = p.ch.NotifyReturn(make(chan amqp.Return, *steps))
	p.cancels = p.ch.NotifyCancel(make(chan string, 1))
	p.deliveries, p.held, p.read = nil, nil, map[string]bool{}
	p.inTx = p.transacts && p.chance(50)
	if p.inTx {
		p.must(p.ch.Tx())
	} else {
		p.must(p.ch.Confirm(false))
	}
	p.note("open(tx=%t)", p.inTx)
}

func (p *player) step() string {
	p.notes = nil
	p.operate()
	if !p.stillOpen() {
		p.open()
	}
	p.survey()
	for len(p.returns) > 0 {
		r := <-p.returns
		p.note("returned(%d %s %q %q %s)", r.ReplyCode, r.ReplyText, r.Exchange, r.RoutingKey, r.Body)
	}
	if len(p.cancels) > 0 {
		p.note("cancelled(%s)", <-p.cancels)
		p.drain()
	}
	return p.story()
}

func (p *player) story() string { return strings.Join(p.notes, " ") }

// stillOpen makes a round trip, which shows whether a call that has no answer closed the channel.
func (p *player) stillOpen() bool {
	err := p.ch.ExchangeDeclarePassive("amq.direct", "direct", true, false, false, false, nil)
	if err != nil {
		p.note("closed(%d)", code(<-p.closed))
	}
	return err == nil
}

// survey notes every queue's counts. RabbitMQ's queues are processes that work
// on after a call has returned, so it asks until two rounds agree.
func (p *player) survey() {
	for last := "none yet"; ; {
		counts := []string{"wait=" + p.count(p.prefix+"wait"), p.count(p.prefix + "wait2")}
		for _, name := range queueNames {
			if _, exists := p.queues[p.prefix+name]; exists {
				counts = append(counts, name+"="+p.count(p.prefix+name))
			}
		}
		now := strings.Join(counts, " ")
		if now == last {
			p.note("| %s", now)
			return
		}
		last = now
	}
}

func (p *player) count(name string) string {
	ch := p.ch // which orders the question after this channel's own calls
	if p.queues[name].autoDelete {
		var err error
		ch, err = p.conn.Channel() // the queue may be gone, and asking would close p.ch
		p.must(err)
		defer func() { _ = ch.Close() }()
	}
	q, err := ch.QueueDeclarePassive(name, false, false, false, false, nil)
	if ch != p.ch && code(err) == amqp.NotFound {
		delete(p.queues, name)
		return "gone"
	}
	p.must(err)
	return fmt.Sprintf("%d/%d", q.Messages, q.Consumers)
}

func code(err error) int {
	if reply := new(amqp.Error); errors.As(err, &reply) && reply != nil {
		return reply.Code
	}
	return 0
}

func (p *player) drain() {
	for d := range p.deliveries {
		p.received(d)
	}
	p.deliveries = nil
}

// resent marks a message that was published with the headers of a delivery. The hub carries on
// with the deaths in those and RabbitMQ forgets them, so only its latest death is compared.
const resent = "resent"

func markResent(received amqp.Table) amqp.Table {
	marked := amqp.Table{resent: true}
	maps.Copy(marked, received)
	return marked
}

// sharedHeaders returns the headers that should be the same on both brokers.
func sharedHeaders(received amqp.Table) amqp.Table {
	headers := maps.Clone(received)
	_, isResent := headers[resent]
	maps.DeleteFunc(headers, func(name string, _ any) bool {
		return strings.HasPrefix(name, "dead_") || isResent && strings.HasPrefix(name, "x-first-death-")
	})
	history, isHistory := headers["x-death"].([]any)
	if !isHistory {
		return headers
	}
	var deaths []amqp.Table
	for _, each := range history {
		death := maps.Clone(each.(amqp.Table))
		death["time"] = fmt.Sprintf("%T", death["time"])
		deaths = append(deaths, death)
	}
	if isResent {
		deaths = []amqp.Table{{"queue": deaths[0]["queue"], "reason": deaths[0]["reason"]}}
	}
	headers["x-death"] = deaths
	return headers
}

func (p *player) received(d amqp.Delivery) {
	p.held, p.seen = append(p.held, d.DeliveryTag), append(p.seen, d)
	p.note("got(%s tag=%d again=%t %q %q left=%d mode=%d priority=%d ttl=%q %v)", d.Body, d.DeliveryTag, d.Redelivered,
		d.Exchange, d.RoutingKey, d.MessageCount, d.DeliveryMode, d.Priority, d.Expiration, sharedHeaders(d.Headers))
}
