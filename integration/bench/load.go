package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const mqloadPackage = "./integration/mqload"

// A load is one run of mqload. What it leaves unsaid is mqload's default:
// persistent 1 KiB messages, confirms, single acknowledgements, one consumer.
type load struct {
	protocol  string
	messages  int // from each producer, before -scale
	producers int
	flags     []string
}

// report is what mqload prints. It exits 0 only if every message arrived once,
// in order and intact.
type report struct {
	Rate float64 `json:"msgs_per_s"`
	P50  float64 `json:"p50_ms"`
	P99  float64 `json:"p99_ms"`
}

func scaled(count int) int { return max(1, int(float64(count)**scale)) }

func (l load) run(t *trial, b broker, flags ...string) report {
	l.protocol = cmp.Or(b.protocol, l.protocol)
	cmd := exec.Command(hubtest.Build(t, mqloadPackage),
		"-proto", l.protocol, "-addr", b.Addr(l.protocol), "-queue-type", b.queueType,
		"-n", fmt.Sprint(scaled(l.messages)), "-producers", fmt.Sprint(cmp.Or(l.producers, 1)), "-limit", "20m")
	cmd.Args = append(append(cmd.Args, l.flags...), flags...)
	var r report
	t.check(json.Unmarshal([]byte(hubtest.Output(t, cmd)), &r))
	return r
}

func (l load) throughput(t *trial, b broker) []figure {
	return []figure{more("messages a second", l.run(t, b).Rate)}
}

func (l load) latency(t *trial, b broker) []figure {
	r := l.run(t, b)
	return []figure{less("p50, ms", r.P50), less("p99, ms", r.P99)}
}
