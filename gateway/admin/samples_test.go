package admin

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

func TestSamplingTurnsTotalsIntoRatesAndStaysBounded(t *testing.T) {
	var h sampler
	queue, topic := message.Queue("q"), message.Topic("t")
	sample := func(enqueued uint64) {
		d := broker.DestinationStatus{Destination: queue, Source: topic, Ready: 3, Totals: broker.Totals{Enqueued: enqueued}}
		h.sample(broker.Status{Hosts: []broker.HostStatus{{Name: "/", Destinations: []broker.DestinationStatus{d}}}}, time.Now(), 5*time.Second)
	}
	for i := range uint64(2 * maxSamples) {
		sample(50 * i)
	}
	sample(5) // the queue has been made anew
	for _, of := range []subject{{}, {vhost: "/"}, {"/", queue}, {"/", topic}} {
		samples := h.chart(of).Samples
		if len(samples) != maxSamples || samples[0].Rates.Enqueued != 10 || samples[0].Ready != 3 || h.rates(of).Enqueued != 1 {
			t.Errorf("%v has %d samples from %+v, and now %+v", of, len(samples), samples[0], h.rates(of))
		}
	}
	if h.sample(broker.Status{Hosts: []broker.HostStatus{{Name: "/"}}}, time.Now(), time.Second); len(h.charts) != 2 {
		t.Errorf("%d charts are left; want the hub's and the virtual host's", len(h.charts))
	}
}
