package gateway

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

var sampleSettings = map[string]string{
	spec.Queues:    `{"max_deliveries": 5}`,
	spec.Topics:    `{"ttl": "1h"}`,
	spec.Exchanges: `{"bindings": [{"to": "/queue/orders", "key": "new"}]}`,
	spec.Users:     `{"read": "/queue/orders"}`,
	spec.Flows:     `{"from": "metrics:", "to": "/queue/orders", "stopped": true}`,
}

func sampleEdit(kind string, n int) catalog.Edit {
	return catalog.Edit{Place: manage.PlaceIn("/", kind, fmt.Sprint("n", n)), Settings: []byte(sampleSettings[kind])}
}

// sampleBatch has as many queues, topics, exchanges and users.
func sampleBatch(size int) (batch []catalog.Edit) {
	for n := range size {
		batch = append(batch, sampleEdit([]string{spec.Queues, spec.Topics, spec.Exchanges, spec.Users}[n%4], n))
	}
	return batch
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startWith starts a hub on a data folder, and applies a batch. The caller closes it.
func startWith(t testing.TB, data string, batch []catalog.Edit) *Hub {
	c, err := Parse("sluice.yaml", nil, Options{Data: data, NoListeners: true})
	noError(t, err)
	h, err := Start(t.Context(), c, slog.New(slog.DiscardHandler))
	noError(t, err)
	_, err = h.catalog.Apply(batch)
	noError(t, err)
	return h
}

func BenchmarkDefine(b *testing.B) {
	for _, size := range []int{100, 20_000} {
		for _, kind := range []string{spec.Queues, spec.Topics, spec.Exchanges, spec.Users, spec.Flows} {
			b.Run(fmt.Sprintf("%s/among=%d", kind, size), func(b *testing.B) {
				h := startWith(b, b.TempDir(), sampleBatch(size))
				defer h.Close()
				for n := size; b.Loop(); n++ {
					_, err := h.catalog.Put(sampleEdit(kind, n))
					noError(b, err)
				}
			})
		}
	}
}

func BenchmarkApply10000(b *testing.B) {
	batch := sampleBatch(10_000)
	for b.Loop() {
		b.StopTimer()
		h := startWith(b, b.TempDir(), nil)
		b.StartTimer()
		_, err := h.catalog.Apply(batch)
		b.StopTimer()
		noError(b, err)
		noError(b, h.Close())
		b.StartTimer()
	}
}

func BenchmarkStartWithDefinitions(b *testing.B) {
	for _, size := range []int{5000, 10_000, 20_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			data := b.TempDir()
			noError(b, startWith(b, data, sampleBatch(size)).Close())
			for b.Loop() {
				noError(b, startWith(b, data, nil).Close())
			}
		})
	}
}

func TestADefinitionAllocatesNoMoreAmongManyThanAmongFew(t *testing.T) {
	allocations := func(size int) map[string]float64 {
		h := startWith(t, t.TempDir(), sampleBatch(size))
		defer h.Close()
		all, n := map[string]float64{}, size
		for _, kind := range []string{spec.Queues, spec.Topics, spec.Exchanges, spec.Flows, spec.Users} {
			all[kind] = testing.AllocsPerRun(5, func() {
				n++
				_, err := h.catalog.Put(sampleEdit(kind, n))
				noError(t, err)
			})
		}
		return all
	}
	few, many := allocations(8), allocations(4000)
	for kind := range few {
		if many[kind] > few[kind]+900 { // a pass over one kind would make a thousand, and the hub's own goroutines make a few
			t.Errorf("one of the %s takes %v allocations among few, and %v among many", kind, few[kind], many[kind])
		}
	}
}
