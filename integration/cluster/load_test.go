//go:build interop

package cluster

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A lane is a queue that has a sender and a consumer on every node.
type lane struct {
	vhost, queue, protocol string
	transactions           bool
	// shared has its consumers work side by side. Otherwise they take turns, and see the order.
	shared bool
	// backlog has no consumer until the end, so compaction must carry its messages along.
	backlog bool
}

var lanes = []lane{
	{vhost: "/", queue: "confirms", protocol: "amqp"},
	{vhost: "/", queue: "shared", protocol: "stomp", shared: true},
	{vhost: "/", queue: "backlog", protocol: "stomp", backlog: true},
	{vhost: "second", queue: "receipts", protocol: "stomp"},
	{vhost: "second", queue: "transactions", protocol: "amqp", transactions: true},
}

var vhosts = []string{"/", "second"}

const laneConfig = `
limits: {memory: 16MiB}
queues: {confirms: &turns {single_active_consumer: true}, shared: {}, backlog: {}}
vhosts:
  second:
    queues: {receipts: *turns, transactions: *turns}
`

// bodyOf is a function of the id. One body in 3,000 is large enough to be stored in chunks.
func bodyOf(m id) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint32(seed[0:], uint32(m.sender))
	binary.BigEndian.PutUint32(seed[4:], uint32(m.number))
	random := rand.NewChaCha8(seed)
	size := 8 + random.Uint64()%1000
	if random.Uint64()%3000 == 0 {
		size = 1500 << 10
	}
	body := make([]byte, size)
	_, _ = random.Read(body) // it cannot fail
	copy(body, seed[:8])
	return body
}

func idOf(body []byte) (m id, intact bool) {
	if len(body) < 8 {
		return id{}, false
	}
	m = id{int(binary.BigEndian.Uint32(body)), int(binary.BigEndian.Uint32(body[4:]))}
	return m, bytes.Equal(body, bodyOf(m))
}

// A load keeps clients on the nodes of a cluster, and their history.
type load struct {
	*history
	*outages
	t       *testing.T
	workers []*worker
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// A worker stays with its node, and connects again whenever it loses it.
type worker struct {
	lane
	node     *hubtest.Node
	role     string
	progress atomic.Int64 // confirmed rounds
	failure  atomic.Pointer[error]
}

func (w *worker) String() string {
	return fmt.Sprintf("the %s of %s on node %s", w.role, w.queue, w.node.Name)
}

// advance notes a confirmed round.
func (l *load) advance(w *worker) {
	w.progress.Add(1)
	l.served(w.node.Name, w.String())
}

func startLoad(t *testing.T, nodes []*hubtest.Node) *load {
	l := &load{history: newHistory(), outages: newOutages(), t: t}
	l.ctx, l.stop = context.WithCancel(context.Background())
	t.Cleanup(l.halt)
	for _, n := range nodes {
		l.join(n)
	}
	return l
}

func (l *load) halt() {
	l.stop()
	l.running.Wait()
}

func (l *load) join(n *hubtest.Node) {
	for _, lane := range lanes {
		sender := l.newSender(lane.queue)
		l.keep(&worker{lane: lane, node: n, role: "sender"}, func(w *worker, c *connection, s speaker) error {
			for {
				count, pause := 1+rand.IntN(12), time.Duration(rand.IntN(100))*time.Millisecond
				if lane.backlog {
					count, pause = 1, 2*pause
				}
				if err := l.send(c, s, sender, count, lane.transactions); err != nil {
					return err
				}
				l.advance(w)
				time.Sleep(pause)
			}
		})
		if !lane.backlog {
			l.keep(&worker{lane: lane, node: n, role: "consumer"}, func(w *worker, c *connection, s speaker) error {
				rounds := 2 + rand.IntN(12)
				return l.consume(c, s, func([]id) bool {
					l.advance(w)
					time.Sleep(10 * time.Millisecond) // so that a fault finds messages unacknowledged
					rounds--
					return lane.shared || rounds > 0
				})
			})
		}
	}
}

func (l *load) keep(w *worker, work func(*worker, *connection, speaker) error) {
	l.workers = append(l.workers, w)
	l.running.Go(func() {
		for l.ctx.Err() == nil {
			if err := l.visit(l.ctx, w.node, w.lane, func(c *connection, s speaker) error { return work(w, c, s) }); err != nil {
				w.failure.Store(&err)
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}

// visit runs work on a new connection, which ends with ctx at the latest.
func (l *load) visit(ctx context.Context, n *hubtest.Node, lane lane, work func(*connection, speaker) error) error {
	c := l.connecting(n.Name, lane.queue)
	c.shared = lane.shared
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", n.Addr(lane.protocol))
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	speak := speakAMQP
	if lane.protocol == "stomp" {
		speak = speakSTOMP
	}
	s, err := speak(socket, lane)
	if err != nil {
		return err
	}
	return work(c, s)
}

func (l *load) send(c *connection, s speaker, sender, count int, transaction bool) error {
	ids := l.sending(c, sender, count, transaction)
	bodies := make([][]byte, count)
	for i, m := range ids {
		bodies[i] = bodyOf(m)
	}
	return s.send(bodies, func(i int) { l.confirmed(ids[i]) })
}

// consume acknowledges whatever has come, for as long as more says so.
func (l *load) consume(c *connection, s speaker, more func(settled []id) bool) error {
	deliveries, err := s.subscribe()
	if err != nil {
		return err
	}
	for first := range deliveries {
		batch := []delivery{first}
		for range len(deliveries) {
			batch = append(batch, <-deliveries)
		}
		var ids []id
		for _, d := range batch {
			if m, intact := idOf(d.body); l.delivered(c, m, intact, d.redelivered) {
				ids = append(ids, m)
			}
		}
		begun := l.acknowledging(ids)
		if err := s.acknowledge(batch); err != nil {
			return err
		}
		if len(ids) > 0 {
			l.settled(c, ids, begun)
		}
		if !more(ids) {
			return nil
		}
	}
	return io.EOF
}

// awaitService waits until every client of those nodes has had new work confirmed.
func (l *load) awaitService(nodes ...*hubtest.Node) {
	l.t.Helper()
	goals := map[*worker]int64{}
	for _, w := range l.workers {
		if slices.Contains(nodes, w.node) {
			goals[w] = w.progress.Load() + 2 // the first may have been on its way
		}
	}
	for deadline := time.Now().Add(hubtest.Patience); ; time.Sleep(20 * time.Millisecond) {
		var stalled []string
		for w, goal := range goals {
			if w.progress.Load() < goal {
				text := w.String()
				if err := w.failure.Load(); err != nil {
					text += fmt.Sprintf(", whose last error was: %v", *err)
				}
				stalled = append(stalled, text)
			}
		}
		l.judge()
		if len(stalled) == 0 {
			return
		}
		for _, n := range nodes {
			if !n.Running() {
				l.t.Fatalf("node %s has exited", n.Name)
			}
		}
		if time.Now().After(deadline) {
			slices.Sort(stalled)
			l.t.Fatalf("no service within %s for\n%s", hubtest.Patience, strings.Join(stalled, "\n"))
		}
	}
}

// judge ends the test if the history has a violation.
func (l *load) judge() {
	l.t.Helper()
	violations, _ := l.verdict()
	for _, v := range violations[:min(len(violations), 20)] {
		l.t.Errorf("%s: %s", v.kind, v.detail)
	}
	if len(violations) > 0 {
		l.t.Fatalf("the history has %d violations", len(violations))
	}
}

// finish stops the clients, empties every queue through one node, and judges the whole history.
func (l *load) finish(n *hubtest.Node) totals {
	l.t.Helper()
	l.halt()
	for _, lane := range lanes {
		// Closed connections may have yet to give messages back.
		err := l.drain(n, lane, func() bool { return len(l.owed(lane.queue)) > 0 })
		l.drained(lane.queue)
		if err != nil {
			l.t.Errorf("draining %s: %v", lane.queue, err)
		}
	}
	l.judge()
	_, totals := l.verdict()
	return totals
}

// drain reads up to a last message of its own, so it also meets whatever should
// not be there, and then goes on for as long as more says so.
// A leader may still move, which costs it a connection.
func (l *load) drain(n *hubtest.Node, lane lane, more func() bool) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	idle := time.AfterFunc(hubtest.Patience, cancel)
	defer idle.Stop()
	persist := func(work func(*connection, speaker) error) error {
		for {
			if err := l.visit(ctx, n, lane, work); err == nil || ctx.Err() != nil {
				return err
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	last, atEnd := l.newSender(lane.queue), false
	sendLast := func(c *connection, s speaker) error { return l.send(c, s, last, 1, lane.transactions) }
	return errors.Join(persist(sendLast), persist(func(c *connection, s speaker) error {
		err := l.consume(c, s, func(settled []id) bool {
			idle.Reset(hubtest.Patience)
			atEnd = atEnd || slices.ContainsFunc(settled, func(m id) bool { return m.sender == last })
			return !atEnd || more()
		})
		if err != nil { // the last message may have gone with an unconfirmed acknowledgement
			err = errors.Join(err, persist(sendLast))
		}
		return err
	}))
}
