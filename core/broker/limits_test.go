package broker_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/search"
)

// These are the limits that no listener's own limit lets a client reach cheaply.
func TestTheBrokersOwnLimitsRefuseJustPastThem(t *testing.T) {
	run(t, policy.Config{}, func(t *testing.T, hub *brokertest.Hub) {
		c := guest(t, hub)
		x := func(n int) string { return strings.Repeat("x", n) }

		must(t, c.try(text(jobs, "", "pad", x(256<<10-100))))
		refused(t, c.try(text(jobs, "", "pad", x(256<<10))), refusal.TooLarge)

		must(t, c.Begin().Prepare(x(512)))
		refused(t, c.Begin().Prepare(x(513)), refusal.Invalid)

		for count, code := range map[int]refusal.Code{10_000: 0, 10_001: refusal.TooLarge} {
			var last error
			for _, last = range c.Scan(t.Context(), search.Query{In: jobs, IDs: make([]uint64, count)}) {
				break
			}
			equal(t, "the refusal of a search", refusal.CodeOf(last), code)
		}

		// Each operation in a transaction counts 512 bytes, which spares this test 256 MiB of bodies.
		tx := c.Begin()
		for range 256 << 20 / 512 {
			if err := tx.Settle(broker.Settlement{Multiple: true}); err != nil {
				t.Fatal(err)
			}
		}
		refused(t, tx.Settle(broker.Settlement{Multiple: true}), refusal.TooLarge)
	})
}
