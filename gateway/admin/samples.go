package admin

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
)

const (
	sampleEvery = 5 * time.Second
	maxSamples  = 180
	// maxCharted bounds the destinations that have more than their latest sample.
	maxCharted = 1000
)

// A subject is a destination, or with the zero one a virtual host. The zero subject is the hub.
type subject struct {
	vhost       string
	destination message.Destination
}

// A point is a sample, small enough to keep many.
type point struct {
	ready, pending                          uint32
	enqueued, delivered, acknowledged, died float32
}

func (p point) plus(q point) point {
	return point{p.ready + q.ready, p.pending + q.pending, p.enqueued + q.enqueued, p.delivered + q.delivered, p.acknowledged + q.acknowledged, p.died + q.died}
}

func (p point) rates() api.Rates {
	round := func(rate float32) float64 { return float64(int64(float64(rate)*100+0.5)) / 100 }
	return api.Rates{Enqueued: round(p.enqueued), Delivered: round(p.delivered), Acknowledged: round(p.acknowledged), DeadLettered: round(p.died)}
}

// A sampler turns the broker's totals into rates and charts, so that a message costs it nothing.
type sampler struct {
	mu     sync.Mutex
	times  []time.Time
	totals map[subject]broker.Totals
	latest map[subject]point
	// charts end at the last of times. A chart starts when its subject first stirs.
	charts map[subject][]point
}

func (s *Server) keepSampling() {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for since := s.started; ; {
		select {
		case <-s.stopping.Done():
			return
		case <-ticker.C:
		}
		if hub := s.hub.Load(); hub != nil {
			now := time.Now()
			s.sampler.sample(hub.Broker.Status(), now, now.Sub(since))
			since = now
		}
	}
}

func (h *sampler) sample(status broker.Status, now time.Time, elapsed time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	rate := func(is, was uint64) float32 {
		if is < was { // the queue has been made anew
			was = 0
		}
		return float32(float64(is-was) / elapsed.Seconds())
	}
	totals, latest := map[subject]broker.Totals{}, map[subject]point{}
	for _, host := range status.Hosts {
		for _, d := range host.Destinations {
			if !d.Destination.IsQueue() {
				continue
			}
			own := subject{host.Name, d.Destination}
			was := h.totals[own]
			totals[own] = d.Totals
			p := point{
				uint32(d.Ready), uint32(d.Pending + d.Delayed),
				rate(d.Enqueued, was.Enqueued), rate(d.Delivered, was.Delivered), rate(d.Acknowledged, was.Acknowledged), rate(d.Died, was.Died),
			}
			sums := []subject{own, {vhost: host.Name}, {}}
			if d.Source.IsTopic() {
				sums = append(sums, subject{host.Name, d.Source})
			}
			for _, sum := range sums {
				latest[sum] = latest[sum].plus(p)
			}
		}
	}
	charts := map[subject][]point{}
	for of, chart := range h.charts {
		if p, exists := latest[of]; exists || of.destination == (message.Destination{}) {
			charts[of] = append(chart[max(len(chart)+1-maxSamples, 0):], p)
		}
	}
	for of, p := range latest {
		if charts[of] == nil && p != (point{}) && (len(charts) < maxCharted || of.destination == message.Destination{}) {
			charts[of] = []point{p}
		}
	}
	h.times = append(h.times[max(len(h.times)+1-maxSamples, 0):], now.UTC().Truncate(time.Millisecond))
	h.totals, h.latest, h.charts = totals, latest, charts
}

func (h *sampler) rates(of subject) api.Rates {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest[of].rates()
}

func (h *sampler) chart(of subject) api.Samples {
	h.mu.Lock()
	defer h.mu.Unlock()
	times, chart := h.times, h.charts[of]
	if p := h.latest[of]; chart == nil && p != (point{}) {
		times, chart = times[len(times)-1:], []point{p}
	}
	result := api.Samples{IntervalSeconds: int(sampleEvery / time.Second), Samples: make([]api.Sample, len(times))}
	for i, at := range times {
		var p point
		if j := i - (len(times) - len(chart)); j >= 0 {
			p = chart[j]
		}
		result.Samples[i] = api.Sample{Time: at, Ready: int(p.ready), Pending: int(p.pending), Rates: p.rates()}
	}
	return result
}
