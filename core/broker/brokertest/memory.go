package brokertest

import (
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/memory"
)

// FillMemory has other senders take all the memory for arriving messages, so that
// the next large one waits for a minute, or until release. It needs a fake clock.
func (h *Hub) FillMemory() (release func()) {
	h.t.Helper()
	var others []*memory.Arrival
	for waited := time.Duration(0); waited < time.Minute; {
		start, other := time.Now(), h.Arrival()
		if err := other.Hold(h.t.Context(), int(h.Limits().Memory)); err != nil {
			h.t.Fatal(err)
		}
		others, waited = append(others, other), time.Since(start)
	}
	return func() {
		for _, other := range others {
			other.Release()
		}
	}
}

// SendersWait reports whether any sender waits for memory, once all is quiet. It needs a fake clock.
func (h *Hub) SendersWait() bool {
	synctest.Wait()
	return h.Arrival().Contended()
}
