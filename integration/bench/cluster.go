package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/gateway/admin/api"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// A trio is three nodes. As a server it is the one that leads.
type trio struct {
	server
	follower server
	sluice   *hubtest.Cluster // nil for RabbitMQ
}

var (
	sluiceTrio = contender{name: "Sluice", start: func(t hubtest.T) server {
		c := hubtest.StartCluster(t, 3, "")
		leader := settledLeader(t, c)
		return trio{leader, c.Others(leader)[0], c}
	}}
	// A quorum queue is led by the node on which it was declared.
	quorumTrio = contender{name: "RabbitMQ quorum, 3 nodes", queueType: "quorum", start: func(t hubtest.T) server {
		nodes := hubtest.RabbitMQCluster(t, 3)
		return trio{server: nodes[0], follower: nodes[1]}
	}}
)

// settledLeader waits until every replica has caught up, and returns the node that serves.
func settledLeader(t hubtest.T, c *hubtest.Cluster) *hubtest.Node {
	var view api.Cluster
	c.Nodes[0].Await("the replicas to catch up", func() bool {
		if err := json.Unmarshal([]byte(c.Nodes[0].CLI("cluster", "--json")), &view); err != nil {
			t.Fatalf("%v", err)
		}
		return len(view.Problems) == 0
	})
	return c.Node(view.VHosts[0].Leader)
}

// replicated measures with the clients on the node that leads the queue, then on another.
func (l load) replicated(t *trial, b broker) []figure {
	nodes := b.server.(trio)
	// Each run has a queue of its own, since its last acknowledgements may not arrive.
	queues := []string{"warm-up", "direct", "passed-on"}
	declare(t, b, queues)
	if rabbit, ok := nodes.server.(*hubtest.Peer); ok {
		rabbit.Await("the quorum queues to be on three nodes", func() bool {
			return strings.Count(rabbit.Tool("rabbitmqctl", "list_queues", "--silent", "online"), "@localhost") == 3*len(queues)
		})
	}
	l.run(t, b, "-queue", queues[0], "-n", fmt.Sprint(scaled(20_000)))
	direct := l.run(t, b, "-queue", queues[1])
	b.server = nodes.follower
	passedOn := l.run(t, b, "-queue", queues[2])
	if nodes.sluice != nil && settledLeader(t, nodes.sluice) != nodes.server {
		t.Fatalf("the leader moved during the run")
	}
	return []figure{more("clients on the leader, messages a second", direct.Rate), more("clients on another node, messages a second", passedOn.Rate)}
}

func declare(t *trial, b broker, queues []string) {
	conn, err := amqp.Dial("amqp://guest:guest@" + b.Addr("amqp"))
	t.check(err)
	defer conn.Close()
	channel, err := conn.Channel()
	t.check(err)
	arguments := amqp.Table{}
	if b.queueType != "" {
		arguments["x-queue-type"] = b.queueType
	}
	for _, queue := range queues {
		_, err := channel.QueueDeclare(queue, true, false, false, false, arguments)
		t.check(err)
	}
}

// failover ends the leader of a backlog in both ways, and then checks that all of it is there.
func (l load) failover(t *trial, b broker) []figure {
	c := b.server.(trio).sluice
	l.run(t, b, "-mode", "fill")
	outage := func(end func(*hubtest.Node)) float64 {
		leader := settledLeader(t, c)
		other := c.Others(leader)[0]
		probe, err := dialProbe(other)
		t.check(err)
		defer probe.Close()
		t.check(probe.send())
		start := time.Now()
		end(leader)
		// A leader that hands over may confirm a little longer. The outage lies behind that.
		for probe.send() == nil {
			time.Sleep(time.Millisecond)
		}
		other.Await("service", func() bool { return served(other) })
		seconds := time.Since(start).Seconds()
		leader.Wait()
		c.Start()
		return seconds
	}
	killed := outage(func(n *hubtest.Node) { n.Signal(syscall.SIGKILL) })
	terminated := outage(func(n *hubtest.Node) { n.Signal(syscall.SIGTERM) })
	b.server = settledLeader(t, c)
	l.run(t, b, "-mode", "drain")
	return []figure{less("from SIGKILL to a confirm, s", killed), less("from SIGTERM to a confirm, s", terminated)}
}

// A probe sends to a queue of its own, beside the backlog.
type probe struct {
	*amqp.Connection
	channel *amqp.Channel
}

func dialProbe(n *hubtest.Node) (probe, error) {
	conn, err := amqp.Dial(n.AMQPURL())
	if err != nil {
		return probe{}, err
	}
	channel, err := conn.Channel()
	if err == nil {
		_, err = channel.QueueDeclare("probe", true, false, false, false, nil)
		err = errors.Join(err, channel.Confirm(false))
	}
	if err != nil {
		conn.Close()
	}
	return probe{conn, channel}, err
}

func (p probe) send() error {
	confirm, err := p.channel.PublishWithDeferredConfirm("", "probe", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})
	if err == nil && !confirm.Wait() {
		return errors.New("the probe was not confirmed")
	}
	return err
}

// served reports whether a new client of that node gets a message confirmed.
func served(n *hubtest.Node) bool {
	p, err := dialProbe(n)
	if err != nil {
		return false
	}
	defer p.Close()
	return p.send() == nil
}
