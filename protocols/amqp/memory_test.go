package amqp

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

func TestALargeMessageWaitsForMemoryWhileHeartbeatsGoOn(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		release := r.FillMemory()
		p := r.tunedPeer(0, 0, 2)
		p.call(selectConfirms(), wire.ConfirmSelectOk)
		go func() {
			_, _ = p.conn.Write(append(publishTo("q", "small"), publishTo("q", strings.Repeat("x", 1<<20))...))
		}()
		p.expect(wire.BasicAck)
		p.silentFor(30 * time.Second)
		if p.heartbeats < 10 {
			t.Errorf("%d heartbeats came meanwhile", p.heartbeats)
		}
		release()
		p.expect(wire.BasicAck)
	})
}
