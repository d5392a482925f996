package metrics_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/internal/web/webtest"
	"github.com/sluicemq/sluice/acquisition/metrics"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/selector"
)

func TestConformance(t *testing.T) {
	t.Run("prometheus", func(t *testing.T) {
		sourcetest.Run(t, metrics.Prometheus(), func(t *testing.T) sourcetest.FarEnd {
			return webtest.FarEnd(t, "prometheus+http", new(metrics.PrometheusConfig), sourcetest.Sampled,
				func(text string) string { return fmt.Sprintf("up{text=%q} 1\n", text) })
		})
	})
	t.Run("jolokia", func(t *testing.T) {
		sourcetest.Run(t, metrics.Jolokia(), func(t *testing.T) sourcetest.FarEnd {
			c := new(metrics.JolokiaConfig)
			c.Select = map[string][]string{"app:type=Test": nil}
			return webtest.FarEnd(t, "jolokia+http", c, sourcetest.Sampled,
				func(text string) string { return fmt.Sprintf(`[{"status":200,"value":{"Text":%q}}]`, text) })
		})
	})
}

func expect(t *testing.T, m *message.Message, figures, selection string) {
	t.Helper()
	var body struct{ Metrics json.RawMessage }
	if err := json.Unmarshal(m.Body, &body); err != nil || figures != "" && string(body.Metrics) != figures {
		t.Errorf("the body is %s: %v", m.Body, err)
	}
	s, err := selector.Parse(selection)
	if err != nil || !s.Matches(&selector.Subject{Message: m}) {
		t.Errorf("%s does not select %v: %v", selection, m.Properties, err)
	}
}

func TestOwnFiguresByWildcardAndAttribute(t *testing.T) {
	for emit, selection := range map[string]string{
		"all":  "queue_orders_eu_ready = 2 AND queue_orders_eu_consumers = 0",
		"each": "ready = 2 AND metric_name = '/queue/orders.eu'",
	} {
		c := new(metrics.Config)
		c.URL, c.Emit, c.Select = "metrics:", emit, map[string][]string{"/queue/orders*": {"ready, cons*"}}
		harness := sourcetest.NewHarness(t, metrics.Scheme(), c, policy.Config{})
		for _, name := range []string{"orders.eu", "orders.eu", "other"} {
			harness.Hub.Send(&message.Message{Destination: message.Queue(name)})
		}
		expect(t, harness.Start().Receive(1)[0], `{"/queue/orders.eu":{"consumers":0,"ready":2}}`, selection)
	}
}

func serve(t *testing.T, scheme acquisition.Scheme, c acquisition.Config, wantRequest, reply string) *sourcetest.Harness {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if request, _ := io.ReadAll(r.Body); !strings.Contains(string(request), wantRequest) {
			t.Errorf("the request is %s", request)
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	c.Common().URL = scheme.Names[0] + "://" + server.Listener.Addr().String()
	return sourcetest.NewHarness(t, scheme, c, policy.Config{})
}

func TestPrometheusSeries(t *testing.T) {
	c := new(metrics.PrometheusConfig)
	c.Select = map[string][]string{"requests_total": nil, "l*": {"*"}}
	harness := serve(t, metrics.Prometheus(), c, "", `# TYPE requests_total counter
requests_total{method="get",code="200"} 1.2e3 1700000000000
load 0.5
lost NaN
unwanted 1
# TYPE latency histogram
latency_bucket{le="0.1"} 3
latency_bucket{le="+Inf"} 4
latency_sum 1.5
latency_count 4`)
	expect(t, harness.Start().Receive(1)[0],
		`{"latency":{"count":4,"le_+Inf":4,"le_0.1":3,"sum":1.5},"load":{"value":0.5},"requests_total{code=\"200\",method=\"get\"}":{"value":1200}}`,
		"requests_total_code_200_method_get = 1200 AND load = 0.5 AND latency_le_0_1 = 3")
}

func TestManySeriesKeepTheHeadersSmall(t *testing.T) {
	var page strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&page, "series{n=\"%d\"} 1\n", i)
	}
	m := serve(t, metrics.Prometheus(), new(metrics.PrometheusConfig), "", page.String()).Start().Receive(1)[0]
	expect(t, m, "", "metrics_truncated")
	if head, series := len(m.AppendHead(nil)), strings.Count(string(m.Body), "series{"); head > 40<<10 || series != 5000 {
		t.Fatalf("%d bytes of headers, %d series", head, series)
	}
}

// The replies have the shapes that Jolokia 1.7 gives.
func TestJolokiaBeans(t *testing.T) {
	c := new(metrics.JolokiaConfig)
	c.Select = map[string][]string{"a:type=Memory": {"*"}, "b:type=GC,*": {"Count"}, "none:*": nil}
	harness := serve(t, metrics.Jolokia(), c, `"mbean":"b:type=GC,*","attribute":["Count"]`, `[
		{"status":200,"value":{"Verbose":false,"Heap":{"used":9007199254740993},"Names":["x"],"Nothing":null,"Type":"HEAP"}},
		{"status":200,"value":{"b:name=Young,type=GC":{"Count":1}}},
		{"status":404,"error":"javax.management.InstanceNotFoundException"}]`)
	expect(t, harness.Start().Receive(1)[0],
		`{"a:type=Memory":{"Heap.used":9007199254740993,"Type":"HEAP","Verbose":false},"b:name=Young,type=GC":{"Count":1}}`,
		"a_type_Memory_Heap_used > 1000 AND b_name_Young_type_GC_Count = 1")
}

func TestProbeSaysWhatIsWrongWithAnAnswer(t *testing.T) {
	for want, harness := range map[string]*sourcetest.Harness{
		"does not give Prometheus text": serve(t, metrics.Prometheus(), new(metrics.PrometheusConfig), "", "<html>"),
		"not a Jolokia agent's":         serve(t, metrics.Jolokia(), new(metrics.JolokiaConfig), "", "<html>"),
		"403: Origin null":              serve(t, metrics.Jolokia(), new(metrics.JolokiaConfig), "", `{"status":403,"error":"Origin null"}`),
	} {
		if err := inflow.Probe(t.Context(), harness.Options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
