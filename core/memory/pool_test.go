package memory_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/memory"
)

const mib = 1 << 20

// withPool runs a test on a fake clock, with a pool of 10 MiB.
func withPool(t *testing.T, test func(*testing.T, *memory.Budget, *memory.Pool)) {
	synctest.Test(t, func(t *testing.T) {
		b := budgetOf(20 * mib)
		test(t, b, b.Pool(2))
	})
}

func hold(t *testing.T, a *memory.Arrival, size int) {
	if err := a.Hold(t.Context(), size); err != nil {
		t.Error(err)
	}
}

func TestAFullPoolLetsOneMoreThroughAndServesTheRestInOrder(t *testing.T) {
	withPool(t, func(t *testing.T, _ *memory.Budget, p *memory.Pool) {
		var granted []int
		var claims []*memory.Claim
		for i, size := range []int64{9 * mib, 100 * mib, 5 * mib, mib} {
			claims = append(claims, p.Claim(func() { granted = append(granted, i) }))
			if got, want := claims[i].Request(size), i < 2; got != want {
				t.Fatalf("request %d gave %v", i, got)
			}
		}
		if small := p.Claim(nil); !small.Try(memory.Free) || small.Try(memory.Free+1) {
			t.Error("only a small claim may pass those that wait")
		}
		claims[1].Release()
		if !slices.Equal(granted, []int{2}) {
			t.Fatalf("after one release, %v are granted", granted)
		}
		claims[0].Release()
		if !slices.Equal(granted, []int{2, 3}) || p.Contended() {
			t.Fatalf("after two, %v are granted", granted)
		}
	})
}

func TestHoldersThatStallAreOvertakenEverMoreSlowly(t *testing.T) {
	withPool(t, func(t *testing.T, _ *memory.Budget, p *memory.Pool) {
		for i, seconds := range []time.Duration{0, 1, 2, 4, 8, 16, 32, 60, 60, 60, 60} {
			start := time.Now()
			hold(t, p.Arrival(), 11*mib)
			if got := time.Since(start); got != seconds*time.Second {
				t.Fatalf("holder %d waited %v", i, got)
			}
		}
		hold(t, p.Arrival(), memory.Free)
		// Behind all those, holders that do finish follow each other without a pause.
		a := p.Arrival()
		hold(t, a, 11*mib)
		start := time.Now()
		for range 10 {
			a.Release()
			hold(t, a, 11*mib)
		}
		if time.Since(start) != 0 {
			t.Errorf("they took %v", time.Since(start))
		}
	})
}

func TestSendersThatAllNeedMoreFinishWithinTheLimitAndOneMessage(t *testing.T) {
	withPool(t, func(t *testing.T, b *memory.Budget, p *memory.Pool) {
		const largest = 16 * mib
		var senders sync.WaitGroup
		for seed := range uint64(50) {
			senders.Go(func() {
				a, random := p.Arrival(), rand.New(rand.NewPCG(seed, 0))
				for range 5 {
					for size, whole := mib, random.IntN(largest); size <= whole; size += mib {
						hold(t, a, size)
						if used := b.Used(); used > 10*mib+largest {
							t.Errorf("%d bytes are in use", used)
						}
						time.Sleep(time.Microsecond)
					}
					a.Release()
				}
			})
		}
		start := time.Now()
		senders.Wait()
		if b.Used() != 0 || time.Since(start) >= time.Second {
			t.Errorf("%d bytes are left, after %v", b.Used(), time.Since(start))
		}
	})
}

func TestAWaitThatIsGivenUpLeavesTheLine(t *testing.T) {
	withPool(t, func(t *testing.T, b *memory.Budget, p *memory.Pool) {
		hold(t, p.Arrival(), 11*mib)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := p.Arrival().Hold(ctx, mib); !errors.Is(err, context.DeadlineExceeded) || p.Contended() || b.Used() != 11*mib {
			t.Errorf("got %v, with %d bytes in use", err, b.Used())
		}
	})
}

func TestAHolderWhoseMessagesOverlapGivesUpItsOverdraft(t *testing.T) {
	withPool(t, func(t *testing.T, _ *memory.Budget, p *memory.Pool) {
		busy, other := p.Arrival(), p.Arrival()
		hold(t, busy, 30*mib)
		hold(t, other, 30*mib)
		time.Sleep(time.Minute)
		busy.Set(15 * mib)
		hold(t, p.Arrival(), 30*mib)
		if busy.Try(30 * mib) {
			t.Error("it took more without waiting")
		}
		busy.Release()
	})
}

func TestOnlyASenderThatSendsNothingIsEndedWhenTooManyAreOverdrawn(t *testing.T) {
	withPool(t, func(t *testing.T, b *memory.Budget, p *memory.Pool) {
		ctx, stop := context.WithCancel(t.Context())
		var senders sync.WaitGroup
		defer senders.Wait()
		defer stop()
		ended := make(chan int, 8)
		const stalled, waitsForTheHub = 3, 5
		for i := range 8 {
			a := p.Arrival()
			from, to := io.Pipe()
			a.EndIfStalled(func() { from.Close() })
			context.AfterFunc(ctx, func() { from.Close() })
			hold(t, a, 11*mib)
			if i == waitsForTheHub {
				continue
			}
			senders.Go(func() {
				for err := error(nil); err == nil && i != stalled; time.Sleep(time.Second) {
					_, err = to.Write(make([]byte, 4<<10))
				}
			})
			senders.Go(func() {
				defer a.Release()
				var err error
				for err == nil {
					_, err = a.Read(from, make([]byte, 4<<10))
				}
				if errors.Is(err, memory.ErrStalled) {
					ended <- i
				}
			})
		}
		time.Sleep(time.Hour)
		if len(ended) > 0 {
			t.Fatal("a sender was ended while nobody waited")
		}
		late := p.Arrival()
		late.EndIfStalled(func() {})
		hold(t, late, 11*mib)
		synctest.Wait()
		if len(ended) != 1 || <-ended != stalled || b.Used() != 8*11*mib {
			t.Errorf("%d more were ended, and %d bytes are in use", len(ended), b.Used())
		}
	})
}
