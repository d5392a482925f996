package amqp

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

// All are sent before any is fetched, so a buffer that was both kept and used again would show.
func TestLargeBodiesArriveWholeHoweverTheyAreCut(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		source := rand.NewChaCha8([32]byte{})
		random, p := rand.New(source), r.peer()
		p.call(declareDurable("q"), wire.QueueDeclareOk)
		p.call(openChannel(2), wire.ChannelOpenOk)
		var want []string
		var stream []byte
		var unsent [2][]byte
		var bodies [2]string
		for len(want) < 30 {
			i := random.IntN(2)
			channel := uint16(i + 1)
			if len(unsent[i]) == 0 {
				m := message.Message{Body: make([]byte, 200<<10+random.IntN(1<<20))}
				_, _ = source.Read(m.Body)
				m.Properties.Set("pad", message.String(strings.Repeat("x", random.IntN(6000))))
				stream = wire.AppendHeader(append(stream, publishMethod(channel, "", "q", 0)...), channel, &m)
				unsent[i], bodies[i] = m.Body, string(m.Body)
			}
			n := min(len(unsent[i]), wire.MaxFrameSize-wire.Overhead, random.IntN(2*wire.MaxFrameSize))
			stream, unsent[i] = wire.AppendBody(stream, channel, unsent[i][:n]), unsent[i][n:]
			if len(unsent[i]) == 0 {
				want = append(want, bodies[i])
				stream = append(stream, wire.Heartbeat...)
			}
		}
		for len(stream) > 0 {
			n := min(len(stream), 1+random.IntN(1<<random.IntN(20)))
			p.write(stream[:n])
			stream = stream[n:]
		}
		consumer := r.peer()
		consumer.call(consumeFrom("q", "", noAck), wire.BasicConsumeOk)
		for i, body := range want {
			if consumer.message(wire.BasicDeliver) != body {
				t.Fatalf("body %d has changed", i)
			}
		}
	})
}

func TestAFrameThatIsReadInPlaceIsCheckedLikeAnyOther(t *testing.T) {
	r := newRig(t, policy.Config{})
	const partSize = 100 << 10
	part := rawFrame(wire.BodyFrame, 1, strings.Repeat("x", partSize))
	badEnd := append(slices.Clone(part[:len(part)-1]), 0)
	start := func(size int) []byte { return slices.Concat(publishMethod(1, "", "q", 0), contentHeader(1, size)) }
	// It leaves a buffer that is larger than the next body needs.
	whole := slices.Concat(declareDurable("q"), start(4*partSize), part, part, part, part)
	for cause, frames := range map[string][]byte{
		"frame-end":     slices.Concat(start(4*partSize), part, part, part, badEnd),
		"more than the": slices.Concat(start(4*partSize-1), part, part, part, part),
	} {
		p := r.peer()
		p.call(whole, wire.QueueDeclareOk)
		p.write(frames)
		p.ended(wire.FrameError, cause)
		p = r.peer()
		p.write(getFrom("q"), getFrom("q"))
		p.message(wire.BasicGetOk)
		p.expect(wire.BasicGetEmpty)
	}
}
