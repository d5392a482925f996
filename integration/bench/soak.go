package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const soakConfig = `
limits: {dedup_window: 1m}
defaults: {jms_headers: true}
queues: {perishable: {dead_letter: off}}
`

// A stream is one kind of traffic. Each round of it connects anew and, over AMQP, has new queues.
type stream struct {
	protocol string
	rate     int // messages a second from each producer
	flags    []string
}

var streams = []stream{
	{"amqp", 200, nil},
	{"stomp", 100, []string{"-queue", "stomp"}},
	{"native", 100, []string{"-queue", "native"}},
	{"amqp", 100, []string{"-persistent=false"}},
	{"amqp", 100, []string{"-tx", "10"}},
	{"amqp", 20, []string{"-topic", "-consumers", "10"}},
	{"amqp", 2, []string{"-producers", "25", "-consumers", "25", "-groups", "1000"}},
	{"amqp", 50, []string{"-delay", "2s", "-bindings", "200", "-queues", "20"}},
	{"amqp", 50, []string{"-select", "wanted"}},
	{"amqp", 1, []string{"-size", "1000000"}},
}

// A gauge is something that the hub needs, sampled through the soak.
type gauge struct {
	name    string
	slack   float64 // a rise that is only noise, whatever the level
	samples []float64
}

// peaks returns the highest sample in each third of the run.
func (g gauge) peaks() (first, middle, last float64) {
	n := len(g.samples)
	return slices.Max(g.samples[:n/3]), slices.Max(g.samples[n/3 : 2*n/3]), slices.Max(g.samples[2*n/3:])
}

// level allows the first third for warming up. Steady growth from nothing would
// put the last third's peak a half above the second's.
func (g gauge) level() bool {
	_, middle, last := g.peaks()
	return last <= middle*1.05+g.slack
}

// soak runs light, mixed traffic past one message that stays queued throughout,
// and so would keep the journal from being purged if it were not carried forward.
func soak(t *trial) {
	const samples = 360
	hub := hubtest.Start(t, soakConfig)
	b := broker{server: hub}
	pinned := load{protocol: "amqp", flags: []string{"-queue", "pinned", "-n", "1"}}
	pinned.run(t, b, "-mode", "fill")

	end, round := time.Now().Add(*soakTime), max(min(*soakTime/12, 20*time.Second), time.Second)
	var traffic sync.WaitGroup
	repeat := func(work func()) {
		traffic.Go(func() {
			for time.Now().Before(end) && !t.Failed() {
				work()
			}
		})
	}
	for _, s := range streams {
		repeat(func() {
			flags := []string{"-rate", fmt.Sprint(s.rate), "-n", fmt.Sprint(1 + s.rate*int(round.Seconds())), "-limit", "5m"}
			if s.protocol == "amqp" {
				flags = append(flags, "-queue", rand.Text(), "-delete")
			}
			load{protocol: s.protocol, flags: s.flags}.run(t, b, flags...)
		})
	}
	repeat(func() {
		t.check(b.ask("POST /messages?destination=perishable&ttl=1s&dedup_key="+rand.Text(), "unwanted", io.Discard))
		time.Sleep(100 * time.Millisecond)
	})

	gauges := []gauge{
		{name: "resident size, MiB", slack: 8}, {name: "heap, MiB", slack: 8}, {name: "goroutines", slack: 10},
		// A purge holds up to 16 blocks open, and waits until it can free 32 MiB.
		{name: "open files", slack: 16}, {name: "disk, MiB", slack: 32},
	}
	ticker := time.NewTicker(max(*soakTime/samples, 500*time.Millisecond))
	defer ticker.Stop()
	for n := 0; !t.Failed(); n++ {
		<-ticker.C
		if time.Now().After(end) {
			break
		}
		metrics := scrape(t, hub)
		var now []figure
		for i, value := range []float64{
			b.memory(t, "VmRSS"), metrics["go_memstats_heap_alloc_bytes"] / (1 << 20), metrics["go_goroutines"], metrics["process_open_fds"], folderSize(hub.DataDir()) / (1 << 20),
		} {
			gauges[i].samples, now = append(gauges[i].samples, value), append(now, less(gauges[i].name, value))
		}
		if n%12 == 11 {
			log.Printf("soak, %s left: %v", time.Until(end).Round(time.Second), now)
		}
	}
	traffic.Wait()
	if t.Failed() {
		return
	}
	if len(gauges[0].samples) < 3 {
		t.Fatalf("%s is too short to judge; raise -soak", *soakTime)
	}
	pinned.run(t, b, "-mode", "drain", "-limit", "1m")

	fmt.Printf("Mixed traffic for %s, with one message pinned. The peak in each third of the run:\n\n", *soakTime)
	fmt.Print("| | First | Second | Last | Levels off |\n|---|--:|--:|--:|---|\n")
	for _, g := range gauges {
		verdict := "yes"
		if !g.level() {
			verdict = "no"
			t.Errorf("%s: still rising", g.name)
		}
		first, middle, last := g.peaks()
		fmt.Printf("| %s | %s | %s | %s | %s |\n", g.name, number(first), number(middle), number(last), verdict)
	}
}

// scrape returns the hub's metrics that have no labels.
func scrape(t *trial, hub *hubtest.Hub) map[string]float64 {
	response, err := http.Get(hub.URL("/metrics"))
	t.check(err)
	defer response.Body.Close()
	metrics, lines := map[string]float64{}, bufio.NewScanner(response.Body)
	for lines.Scan() {
		var name string
		var value float64
		if _, err := fmt.Sscan(lines.Text(), &name, &value); err == nil && !strings.Contains(name, "{") {
			metrics[name] = value
		}
	}
	t.check(lines.Err())
	if metrics["go_goroutines"] == 0 {
		t.Fatalf("/metrics answered %s, with no figures", response.Status)
	}
	return metrics
}
