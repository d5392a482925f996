package admin

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
)

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Two names that differ only in invalid UTF-8 must not cost the whole page.
	page := promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLocal(r) || !s.cameToLoopbackListener(r) {
			c, err := s.authenticate(r)
			if err == nil && !c.user.Monitor() {
				err = huma.Error403Forbidden("the metrics name every destination, so they need a user with monitor or admin")
			}
			if err != nil {
				writeProblem(w, err)
				return
			}
		}
		page.ServeHTTP(w, r)
	})
}

// cameToLoopbackListener is false for a listener on every address, whose own
// address is never that of a connection, and until the hub is published.
func (s *Server) cameToLoopbackListener(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	hub := s.hub.Load()
	return hub != nil && local != nil && local.IP.IsLoopback() && slices.ContainsFunc(hub.Listeners, func(l Listener) bool {
		return slices.ContainsFunc(l.Addrs(), func(a *net.TCPAddr) bool { return a.Port == local.Port && a.IP.Equal(local.IP) })
	})
}

// A collector reads the hub at each scrape, so that a message costs no metric update.
type collector struct{ *Server }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	all := series{out: out}
	all.with("version", c.version).add("build_info", "Always 1; the label is the version.", 1)
	hub, err := c.published()
	all.add("ready", "1 if clients can be served.", truth(c.readiness() == nil))
	if err != nil {
		return
	}
	status, limits := hub.Broker.Status(), hub.Broker.Limits()
	all.add("memory_bytes", "Messages held in memory.", float64(status.MemoryBytes))
	all.add("memory_limit_bytes", "The setting limits.memory.", float64(limits.Memory))
	all.add("journal_bytes", "The size of the journals.", float64(status.JournalBytes))
	all.add("journal_limit_bytes", "The setting limits.disk, or 0.", float64(limits.Disk))
	all.add("journal_full", "1 while senders are refused for lack of space.", truth(status.Full))
	for _, l := range hub.Listeners {
		open, refused := l.Counts()
		s := all.with("protocol", l.Protocol, "address", l.Addrs()[0].String())
		s.add("listener_connections", "Open connections.", float64(open))
		s.add("listener_refused_total", "Connections closed at once because of a limit.", float64(refused))
	}
	cluster := hub.clusterView()
	all.addCluster(cluster)
	all.add("healthy", "0 if the overview lists a problem.", truth(len(problems(hub, status))+len(cluster.Problems) == 0))
	all.add("start_time_seconds", "When the hub started.", float64(c.started.Unix()))
	for _, step := range hub.Steps() {
		all.with("vhost", step.VHost, "on", step.On, "step", step.Name).addStep(step.Link)
	}
	for _, host := range status.Hosts {
		all.with("vhost", host.Name).add("vhost_serving", "0 while the virtual host recovers.", truth(host.Err == nil))
		for topic, chain := range host.OwnersSteps {
			for _, link := range chain {
				all.with("vhost", host.Name, "on", topic.String(), "step", link.Name).addStep(link)
			}
		}
		for reason, count := range host.Dropped {
			all.with("vhost", host.Name, "reason", reason.String()).add("dropped_total", "Messages that left unread and with no dead letter, by the rule that asked for it.", float64(count))
		}
		for protocol, count := range host.Connections {
			all.with("vhost", host.Name, "protocol", protocol).add("connections", "Connections that have logged in, flows included.", float64(count))
		}
		for _, d := range host.Destinations {
			if !d.Temporary {
				all.with("vhost", host.Name, "destination", d.Destination.String()).addDestination(d)
			}
		}
		for _, r := range host.Records {
			all.with("vhost", host.Name, "destination", r.Of.String(), "record", string(r.Record)).addRecord(r)
		}
	}
	for _, f := range hub.Flows {
		all.with("vhost", f.VHost, "flow", f.Name).addFlow(f.Status())
	}
}

func (s series) addDestination(d broker.DestinationStatus) {
	s.add("destination_ready_messages", "Messages that a consumer could take now.", float64(d.Ready))
	s.add("destination_unacknowledged_messages", "Messages that a consumer has not yet acknowledged.", float64(d.Pending))
	s.add("destination_delayed_messages", "Messages that wait for their time.", float64(d.Delayed))
	s.add("destination_bytes", "The size of the messages held.", float64(d.Bytes))
	s.add("destination_consumers", "Consumers.", float64(d.Consumers))
	s.add("destination_oldest_message_age_seconds", "The age of the oldest message, or 0.", age(d.Oldest))
	s.add("destination_in_transaction_messages", "Messages sent or settled by a prepared transaction.", float64(d.InTransaction))
	s.add("destination_above_threshold", "1 while it holds more than a high-water threshold.", truth(d.High))
	s.add("destination_production_paused", "1 while production is paused.", truth(d.Paused&broker.Production != 0))
	s.add("destination_insertion_paused", "1 while insertion is paused.", truth(d.Paused&broker.Insertion != 0))
	s.add("destination_consumption_paused", "1 while consumption is paused.", truth(d.Paused&broker.Consumption != 0))
	if d.Destination.IsTopic() {
		return // its subscriptions do the counting
	}
	s.add("destination_enqueued_total", "Messages put in the queue.", float64(d.Enqueued))
	s.add("destination_delivered_total", "Deliveries, repeated ones included.", float64(d.Delivered))
	s.add("destination_acknowledged_total", "Messages acknowledged.", float64(d.Acknowledged))
	s.add("destination_requeued_total", "Deliveries that failed and came back.", float64(d.Requeued))
	s.add("destination_dead_lettered_total", "Messages dead-lettered, or discarded in place of that.", float64(d.Died))
	s.add("destination_expired_total", "Messages that expired.", float64(d.Expired))
	s.add("destination_refused_total", "Messages refused because the queue was full.", float64(d.Refused))
	s.add("destination_deleted_total", "Messages deleted or purged.", float64(d.Deleted))
	s.add("destination_moved_total", "Messages moved away by an operator.", float64(d.Moved))
	s.add("destination_enqueued_bytes_total", "Bytes of the messages put in the queue.", float64(d.EnqueuedBytes))
	s.add("destination_peak_messages", "The most messages held since the hub started.", float64(d.PeakMessages))
	s.add("destination_peak_bytes", "The most bytes held since the hub started.", float64(d.PeakBytes))
	s.add("destination_above_threshold_seconds_total", "Time spent above a high-water threshold.", d.AboveThreshold.Seconds())
}

func (s series) addRecord(r broker.HistoryStatus) {
	s.add("record_running", "0 if the record is suspended or has ended.", truth(r.State == "running"))
	s.add("record_entries", "Messages, or stages of journeys, that the record keeps.", float64(r.Entries))
	s.add("record_bytes", "The size of what it keeps.", float64(r.Bytes))
	s.add("record_limit_bytes", "Its max_bytes, or 0.", float64(r.MaxBytes))
	s.add("record_oldest_entry_age_seconds", "How far back it goes, or 0.", age(r.Oldest))
}

func age(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return time.Since(t).Seconds()
}

// A Step is a step with its place. A user's has no virtual host.
type Step struct {
	*broker.Link
	VHost, On string
}

func (s series) addStep(link *broker.Link) {
	s.add("step_messages_total", "Messages that entered the step.", float64(link.Runs.Load()))
	s.add("step_rejected_total", "Messages that the step rejected.", float64(link.Rejected.Load()))
	s.add("step_failures_total", "Messages on which the step failed.", float64(link.Failed.Load()))
	s.add("step_seconds_total", "Time spent in the step.", time.Duration(link.Nanoseconds.Load()).Seconds())
}

func (s series) addFlow(f flow.Status) {
	s.add("flow_running", "0 if the flow is stopped.", truth(f.State != flow.Stopped))
	s.add("flow_healthy", "0 if the flow's status shows an error.", truth(f.Healthy))
	s.add("flow_throttled", "1 while a threshold holds the flow back.", truth(f.State == flow.Throttled))
	s.add("flow_messages_total", "Messages moved.", float64(f.Messages))
	s.add("flow_bytes_total", "Bytes of the messages moved.", float64(f.Bytes))
	s.add("flow_failures_total", "Attempts that failed and were retried.", float64(f.Failures))
	s.add("flow_dead_letters_total", "Messages given up on.", float64(f.DeadLetters))
	s.add("flow_set_aside_items", "Items left at the source because they cannot be taken.", float64(f.SetAside))
	s.add("flow_last_success_timestamp_seconds", "The last good exchange with the far end, or 0.", float64(max(f.LastSuccess.Unix(), 0)))
}

// A series adds metrics that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with takes names and values in turn.
func (s series) with(pairs ...string) series {
	s.labels = prometheus.Labels{}
	for pair := range slices.Chunk(pairs, 2) {
		s.labels[pair[0]] = strings.ToValidUTF8(pair[1], "\uFFFD")
	}
	return s
}

// add makes a counter of a name that ends in _total, and a gauge of any other.
func (s series) add(name, help string, value float64) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sluice_"+name, help, nil, s.labels), kind, value)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
