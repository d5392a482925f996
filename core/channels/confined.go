package channels

import (
	"context"
	"errors"
	"io"
	"runtime/metrics"
	"time"

	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/step"
)

// An owner's step is ended once the heap has grown by heapAllowance and heapPerBodyByte
// times its message while it ran. Go cannot tell one goroutine's memory from another's.
const (
	heapAllowance     = 512 << 20
	heapPerBodyByte   = 32
	heapCheckInterval = 10 * time.Millisecond
)

var errTooMuchMemory = errors.New("it took too much memory")

// A confinedStep is an owner's. Unlike the configuration's, it has no right to send anywhere.
type confinedStep struct{ step.Step }

func (s confinedStep) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	allowed := heapAllowance + heapPerBodyByte*uint64(len(m.Body))
	defer time.AfterFunc(heapCheckInterval, func() { watchHeap(ctx, cancel, allowed) }).Stop()
	results, err := s.Step.Run(ctx, m)
	if errors.Is(context.Cause(ctx), errTooMuchMemory) {
		return nil, errTooMuchMemory
	}
	for _, each := range results {
		if _, ok := community.ChannelOf(each.Destination); !ok {
			return nil, step.Reject("a channel's steps may pass a message on only to /topic/%sNAME, not to %s", naming.ChannelPrefix, each.Destination)
		}
	}
	return results, err
}

func watchHeap(ctx context.Context, cancel context.CancelCauseFunc, allowed uint64) {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	limit, ticks := heap[0].Value.Uint64()+allowed, time.Tick(heapCheckInterval)
	for heap[0].Value.Uint64() <= limit {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			metrics.Read(heap)
		}
	}
	cancel(errTooMuchMemory)
}

func (s confinedStep) Close() error {
	if closer, ok := s.Step.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
