package stomp_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluicemq/sluice/distribution/sinktest"
)

func TestAFramePastTheFarLimitIsDeadLetteredUnsent(t *testing.T) {
	for _, c := range []struct {
		server, setting string
		limit           int
	}{
		{"other", ", max_frame_size: 8KiB", 8 << 10},
		{"RabbitMQ/4.0.5", "", 4 << 20},
	} {
		var last atomic.Int64
		address := script(t, "version:1.2\nserver:"+c.server+"\n", func(frame, receipt string) string {
			last.Store(int64(len(frame)))
			return "RECEIPT\nreceipt-id:" + receipt + "\n\n\x00"
		})
		out := bridge.StartSink(t, `url: "stomp://%s", destination: /queue/far%s`, address, c.setting)
		// deliver returns the size of the last frame that has reached the far broker.
		deliver := func(size int) int {
			m := sinktest.Message(strings.Repeat("x", size))
			m.ID = "same"
			out.Deliver(m)
			return int(last.Load())
		}
		trial := c.limit - 2000
		fits := c.limit - (deliver(trial) - trial)
		if at, past := deliver(fits), deliver(fits+1); at != c.limit || past != c.limit {
			t.Fatalf("%s got frames of %d and %d bytes, with a limit of %d", c.server, at, past, c.limit)
		}
		if body, detail := out.DeadLetter(); len(body) != fits+1 || !strings.Contains(detail, fmt.Sprint(c.limit+1)) || !strings.Contains(detail, "max_frame_size") {
			t.Errorf("%s: a dead letter of %d bytes says %q", c.server, len(body), detail)
		}
	}
}
