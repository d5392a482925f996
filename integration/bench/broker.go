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
}

// A contender is a broker, and the kind of queue to ask it for.
type contender struct {
	name      string
	queueType string
	protocol  string // in place of the workload's
	start     func(hubtest.T) server
}

var (
	sluice    = contender{name: "Sluice", start: func(t hubtest.T) server { return hubtest.Start(t, "") }}
	overAMQP  = contender{name: "Sluice over AMQP", protocol: "amqp", start: sluice.start}
	overSTOMP = contender{name: "Sluice over STOMP", protocol: "stomp", start: sluice.start}
	classic   = contender{name: "RabbitMQ classic", queueType: "classic", start: rabbitMQ}
	quorum    = contender{name: "RabbitMQ quorum", queueType: "quorum", start: rabbitMQ}
)

func rabbitMQ(t hubtest.T) server { return hubtest.RabbitMQ(t) }

// broker is a running contender.
type broker struct {
	server
	queueType string
	protocol  string
	startup   time.Duration
}

func (c contender) launch(t *trial) broker {
	start := time.Now()
	s := c.start(t)
	return broker{server: s, queueType: c.queueType, protocol: c.protocol, startup: time.Since(start)}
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
