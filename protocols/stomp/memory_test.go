package stomp

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// start begins to write frames, which the hub may not read for a while.
func (p *peer) start(frames string) {
	go func() { _, _ = io.WriteString(p.conn, frames) }() // the answer shows whether they arrived
}

func sendOf(size int, headers ...string) string {
	return frameText("SEND", strings.Repeat("x", size), append(headers, "destination:/queue/large"))
}

func TestLargeMessagesAndTransactionsWaitForMemory(t *testing.T) {
	for name, frames := range map[string]string{
		"with a length": sendOf(1<<20, fmt.Sprint("content-length:", 1<<20), "receipt:r"),
		"without":       sendOf(1<<20, "receipt:r"),
		"a transaction": frameText("BEGIN", "", []string{"transaction:t"}) + strings.Repeat(sendOf(1<<10, "transaction:t"), 1000) +
			frameText("COMMIT", "", []string{"transaction:t", "receipt:r"}),
	} {
		onFakeClock(t, func(t *testing.T, r *rig) {
			release := r.FillMemory()
			p := r.connect("heart-beat:1000,0")
			p.start(frames)
			time.Sleep(30 * time.Second)
			if !r.SendersWait() {
				t.Fatalf("%s: the sender does not wait", name)
			}
			r.connect().send("/queue/small", "passes")
			release()
			p.expect("RECEIPT", "receipt-id:r")
		})
	}
}

func TestASenderThatWaitsForMemoryHearsOfAStop(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		defer r.FillMemory()()
		p := r.connect()
		p.start(sendOf(1 << 20))
		synctest.Wait()
		r.stop()
		p.expect("ERROR", "message:the hub is stopping")
		if r.SendersWait() {
			t.Error("it is still in line")
		}
	})
}

func TestALargeBufferIsGivenUpForASenderThatWaits(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		defer r.FillMemory()()
		first, second := r.connect(), r.connect()
		first.start(sendOf(1<<20, "receipt:r"))
		synctest.Wait()
		second.start(sendOf(1<<20, "receipt:r"))
		time.Sleep(time.Minute)
		first.expect("RECEIPT")
		if r.SendersWait() {
			t.Error("the second still waits")
		}
		second.expect("RECEIPT")
	})
}

func TestSendersThatStallAreEndedOnlyWhenTheyWouldKeepOthersOutForGood(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		others := r.Arrival()
		defer others.Release()
		must(t, others.Hold(t.Context(), int(r.Limits().Memory/4)))
		var stalled []*peer
		for range 8 {
			p := r.connect()
			p.raw(sendOf(1 << 20)[:300<<10])
			stalled = append(stalled, p)
		}
		p := r.connect()
		p.raw(sendOf(1<<20, "receipt:r"))
		if f := stalled[0].expect("ERROR"); !strings.Contains(f.Get("message"), "limits.memory") {
			t.Errorf("got %q", f.Get("message"))
		}
		p.expect("RECEIPT")
	})
}
