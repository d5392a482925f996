package outflow_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/distribution/sinktest"
)

func TestAPipelineHasNoMoreInFlightThanMemoryAllows(t *testing.T) {
	play(t, func(s *scene) {
		if err := s.Hub.Configure(policy.Config{Limits: policy.Limits{Memory: 8 << 20}}); err != nil {
			s.Fatal(err)
		}
		s.window = 100
		for range 10 {
			s.Send(sinktest.Message(strings.Repeat("x", 1<<20)))
		}
		s.Start()
		written := func(after time.Duration) int {
			s.after(after)
			s.mu.Lock()
			defer s.mu.Unlock()
			return len(s.accepted)
		}
		if n := written(time.Second / 2); n != 3 {
			s.Errorf("%d messages of 1 MiB are in flight, with 4 MiB for deliveries", n)
		}
		if n := written(time.Minute); n != 10 {
			s.Errorf("%d of 10 messages were written", n)
		}
	})
}
