package rabbitapi

import (
	"math"
	"net/url"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
)

type rate struct {
	Rate float64 `json:"rate"`
}

type messageStats struct {
	Publish           uint64 `json:"publish"`
	PublishDetails    rate   `json:"publish_details"`
	Deliver           uint64 `json:"deliver"`
	DeliverDetails    rate   `json:"deliver_details"`
	DeliverGet        uint64 `json:"deliver_get"`
	DeliverGetDetails rate   `json:"deliver_get_details"`
	Ack               uint64 `json:"ack"`
	AckDetails        rate   `json:"ack_details"`
	Redeliver         uint64 `json:"redeliver"`
}

func statsOf(t api.Totals, r api.Rates) messageStats {
	return messageStats{
		t.Enqueued, rate{r.Enqueued}, t.Delivered, rate{r.Delivered}, t.Delivered, rate{r.Delivered},
		t.Acknowledged, rate{r.Acknowledged}, t.Requeued,
	}
}

func (s messageStats) rates() api.Rates {
	return api.Rates{Enqueued: s.PublishDetails.Rate, Delivered: s.DeliverDetails.Rate, Acknowledged: s.AckDetails.Rate}
}

func (s messageStats) plus(t messageStats) messageStats {
	totals := api.Totals{Enqueued: s.Publish + t.Publish, Delivered: s.Deliver + t.Deliver, Acknowledged: s.Ack + t.Ack, Requeued: s.Redeliver + t.Redeliver}
	return statsOf(totals, manage.AddRates(s.rates(), t.rates()))
}

// messageCounts leave out delayed messages, which RabbitMQ has in no queue, so that
// an autoscaler starts no consumer for work that it cannot take.
type messageCounts struct {
	Messages              int   `json:"messages"`
	Ready                 int   `json:"messages_ready"`
	Unacknowledged        int   `json:"messages_unacknowledged"`
	MessagesDetails       trend `json:"messages_details"`
	ReadyDetails          trend `json:"messages_ready_details"`
	UnacknowledgedDetails trend `json:"messages_unacknowledged_details"`
}

func countsOf(q manage.Queue) messageCounts {
	ready, unacknowledged := q.Lengths.Growth()
	return messageCounts{
		q.Ready + q.Pending, q.Ready, q.Pending,
		trend{Rate: rounded(ready + unacknowledged)}, trend{Rate: rounded(ready)}, trend{Rate: rounded(unacknowledged)},
	}
}

// rounded never returns the negative zero, which JSON would show.
func rounded(rate float64) float64 { return float64(int64(math.Round(rate*100))) / 100 }

// plus leaves out the samples.
func (a messageCounts) plus(b messageCounts) messageCounts {
	add := func(a, b trend) trend { return trend{Rate: rounded(a.Rate + b.Rate)} }
	return messageCounts{
		a.Messages + b.Messages, a.Ready + b.Ready, a.Unacknowledged + b.Unacknowledged,
		add(a.MessagesDetails, b.MessagesDetails), add(a.ReadyDetails, b.ReadyDetails), add(a.UnacknowledgedDetails, b.UnacknowledgedDetails),
	}
}

// A trend says how a count has changed.
type trend struct {
	Rate float64 `json:"rate"`
	// Samples come the latest first.
	Samples     []sample `json:"samples,omitempty"`
	Average     *float64 `json:"avg,omitempty"`
	AverageRate *float64 `json:"avg_rate,omitempty"`
}

type sample struct {
	Sample    int   `json:"sample"`
	Timestamp int64 `json:"timestamp"`
}

// setSamples takes at least one length.
func (a *messageCounts) setSamples(lengths []manage.Length) {
	a.MessagesDetails.setSamples(lengths, func(l manage.Length) int { return l.Ready + l.Unacknowledged })
	a.ReadyDetails.setSamples(lengths, func(l manage.Length) int { return l.Ready })
	a.UnacknowledgedDetails.setSamples(lengths, func(l manage.Length) int { return l.Unacknowledged })
}

func (t *trend) setSamples(lengths []manage.Length, count func(manage.Length) int) {
	sum := 0
	for _, l := range lengths {
		t.Samples, sum = append(t.Samples, sample{count(l), l.At.UnixMilli()}), sum+count(l)
	}
	latest, oldest := lengths[0], lengths[len(lengths)-1]
	t.Average = new(float64(sum) / float64(len(lengths)))
	t.AverageRate = new(float64(count(latest)-count(oldest)) / max(latest.At.Sub(oldest.At), time.Millisecond).Seconds())
}

// A sampleRange is what lengths_age and lengths_incr ask for. The zero value asks for nothing.
type sampleRange struct{ age, step time.Duration }

func parseSampleRange(query url.Values) (sampleRange, error) {
	if query.Has("msg_rates_age") {
		return sampleRange{}, badRequest("msg_rates_age is not supported: only lengths_age has samples, and each rate is that of the last 5 seconds")
	}
	if !query.Has("lengths_age") && !query.Has("lengths_incr") {
		return sampleRange{}, nil
	}
	age, badAge := strconv.ParseInt(query.Get("lengths_age"), 10, 32)
	step, badStep := strconv.ParseInt(query.Get("lengths_incr"), 10, 32)
	if badAge != nil || badStep != nil || age < 1 || step < 1 {
		return sampleRange{}, badRequest("lengths_age and lengths_incr go together, and are seconds from 1 on")
	}
	return sampleRange{time.Duration(age) * time.Second, time.Duration(step) * time.Second}, nil
}

func (r sampleRange) wanted() bool { return r != sampleRange{} }

// pick returns the present length, and for each step back in time the last one that was taken by then,
// each only once. It ends where the history does, which comes the latest first.
func (r sampleRange) pick(present manage.Length, history []manage.Length) []manage.Length {
	picked := []manage.Length{present}
	back := r.step
	for _, l := range history {
		if age := present.At.Sub(l.At); back <= r.age && age >= back {
			picked, back = append(picked, l), age.Truncate(r.step)+r.step
		}
	}
	return picked
}

// params returns the query that asks for the range.
func (r sampleRange) params() url.Values {
	if !r.wanted() {
		return nil
	}
	seconds := func(d time.Duration) []string { return []string{strconv.Itoa(int(d / time.Second))} }
	return url.Values{"lengths_age": seconds(r.age), "lengths_incr": seconds(r.step)}
}
