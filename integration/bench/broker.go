package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// server is a *hubtest.Hub or a *hubtest.Peer.
type server interface {
	Addr(protocol string) string
	Pid() int
	Start()
	Stop()
	Signal(os.Signal)
	Running() bool
}

// A contender is a broker, and the kind of queue to ask it for.
type contender struct {
	name      string
	queueType string
	protocol  string // in place of the workload's
	start     func(*trial) server
	program   *program // what a steady workload uses in place of start, if set
	binary    string   // of Sluice, in place of the one built from this checkout
}

var (
	sluice    = contender{name: "Sluice", program: sluiceProgram, start: func(t *trial) server { return startHub(t, "") }}
	overAMQP  = contender{name: "Sluice over AMQP", protocol: "amqp", program: sluiceProgram, start: sluice.start}
	overSTOMP = contender{name: "Sluice over STOMP", protocol: "stomp", program: sluiceProgram, start: sluice.start}
	classic   = contender{name: "RabbitMQ classic", queueType: "classic", program: rabbitProgram, start: rabbitMQ}
	quorum    = contender{name: "RabbitMQ quorum", queueType: "quorum", program: rabbitProgram, start: rabbitMQ}
	activeMQ  = contender{name: "ActiveMQ", program: activeProgram, start: func(t *trial) server { return hubtest.ActiveMQ(t) }}
)

// asOlder returns a Sluice contender that runs the binary of -older.
func (c contender) asOlder() contender {
	c.name, c.binary = "Older Sluice", *older
	if c.program != nil {
		c.program = olderProgram
	}
	return c
}

func startHub(t *trial, config string) *hubtest.Hub {
	hub := hubtest.New(t, config)
	hub.Binary = t.binary
	hub.Start()
	return hub
}

func rabbitMQ(t *trial) server { return hubtest.RabbitMQ(t) }

// broker is a running contender.
type broker struct {
	server
	queueType string
	protocol  string
	startup   time.Duration
	caFile    string // of its "amqps" listener, if it has one
	// pace is kept from run to run of one workload; see load.steady.
	pace *int
}

func (c contender) launch(t *trial) broker {
	t.binary = c.binary
	start := time.Now()
	s := c.start(t)
	return broker{server: s, queueType: c.queueType, protocol: c.protocol, startup: time.Since(start)}
}

// cpu returns the processor time that the broker has used, to a hundredth of a second.
func (b broker) cpu(t *trial) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", b.Pid()))
	t.check(err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(rest)[11:13], " "), &user, &system)
	t.check(err)
	return (user + system) * 10 * time.Millisecond
}

// memory returns a field of /proc/PID/status in MiB: VmRSS is the resident size,
// and VmHWM its peak.
func (b broker) memory(t *trial, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.Pid()))
	t.check(err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	t.check(err)
	return kib / 1024
}
