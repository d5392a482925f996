package amqp

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/vhosts"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

func TestTimeLimits(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		endsAfter := func(p *peer, want time.Duration, cause string) {
			t.Helper()
			start := time.Now()
			p.closedWith(wire.ConnectionClose, wire.ConnectionForced, cause)
			if time.Since(start) != want {
				t.Errorf("%s after %v, want %v", cause, time.Since(start), want)
			}
		}
		p := r.dial()
		p.greet()
		endsAfter(p, 10*time.Second, "did not log in")

		p = r.tunedPeer(0, 0, 1)
		for range 10 {
			p.silentFor(1900 * time.Millisecond)
			p.write([]byte(wire.Heartbeat))
		}
		if p.heartbeats < 37 {
			t.Errorf("got %d heartbeats in 19 s, want two a second", p.heartbeats)
		}
		endsAfter(p, 3*time.Second, "heartbeats stopped")

		p = r.tunedPeer(0, 0, 0)
		p.silentFor(10 * time.Minute)
		if p.heartbeats > 0 {
			t.Error("a client that asked for no heartbeats got some")
		}
		p.call(declareDurable("q"), wire.QueueDeclareOk)
	})
}

func TestNothingIsConfirmedOrDeliveredBeforeItIsOnDisk(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		waitsForDisk := func(p *peer, answer wire.Method, frames ...[]byte) wire.Decoder {
			t.Helper()
			release := r.Disk("/").Hold()
			p.write(frames...)
			p.silentFor(10 * time.Second)
			release()
			return p.expect(answer)
		}
		p := r.peer()
		waitsForDisk(p, wire.QueueDeclareOk, declareDurable("q"))
		p.call(selectConfirms(), wire.ConfirmSelectOk)
		ack := waitsForDisk(p, wire.BasicAck, publishTo("q", "a"), publishTo("q", "b"), publishTo("q", "c"))
		if tag, multiple := ack.LongLong(), ack.Bit(); tag != 3 || !multiple {
			t.Errorf("got an ack of %d, multiple=%t; want one for all three", tag, multiple)
		}
		p.write(getFrom("q"))
		p.message(wire.BasicGetOk)
		waitsForDisk(p, wire.ConnectionCloseOk, ackFrame(1), closeFrame(0))

		p = r.peer()
		p.call(on(wire.TxSelect).End(), wire.TxSelectOk)
		waitsForDisk(p, wire.TxCommitOk, publishTo("q", "d"), on(wire.TxCommit).End())

		p = r.peer()
		p.call(declareDurable("other"), wire.QueueDeclareOk)
		p.call(consumeFrom("other", "", 0), wire.BasicConsumeOk)
		waitsForDisk(p, wire.BasicDeliver, publishTo("other", "e"))

		var bodies []string
		for _, m := range r.Crash().Receive(message.Queue("q"), 3) {
			bodies = append(bodies, string(m.Body))
		}
		if !slices.Equal(bodies, []string{"b", "c", "d"}) {
			t.Errorf("after a crash the queue holds %q", bodies)
		}
	})
}

func TestAFailedDiskEndsTheConnectionWithoutAConfirm(t *testing.T) {
	r := newRig(t, policy.Config{})
	p := r.peer()
	p.call(declareDurable("q"), wire.QueueDeclareOk)
	p.call(selectConfirms(), wire.ConfirmSelectOk)
	r.Disk("/").Fail(errors.New("bad sector"))
	p.write(publishTo("q", "a"))
	p.ended(wire.ConnectionForced, "bad sector")
}

func TestStoppingSendsWhatIsOwedAndThenTheReason(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		p, deaf := r.peer(), r.peer()
		p.call(declareDurable("q"), wire.QueueDeclareOk)
		p.call(selectConfirms(), wire.ConfirmSelectOk)
		deaf.write(getFrom("q"))
		release := r.Disk("/").Hold()
		p.write(publishTo("q", "a"))
		synctest.Wait()
		r.stop()
		release()
		p.expect(wire.BasicAck)
		p.ended(wire.ConnectionForced, "the hub is stopping")
		r.serving.Wait()
	})
}

func TestAFullDiskBlocksSendersAndNotConsumers(t *testing.T) {
	var full atomic.Bool
	volume := func(options *vhosts.Options) {
		options.FreeSpace = func() (int64, error) {
			if full.Load() {
				return 0, nil
			}
			return 1 << 40, nil
		}
	}
	onFakeClock(t, func(t *testing.T, r *rig) {
		sender, consumer, leaver := r.tunedPeer(0, 0, 5), r.peer(), r.peer()
		r.Send(&message.Message{Destination: message.Queue("q"), Body: []byte("early")})
		sender.call(selectConfirms(), wire.ConfirmSelectOk)
		leaver.write(getFrom("q"))
		leaver.message(wire.BasicGetOk)
		full.Store(true)
		time.Sleep(2 * time.Second)

		// What a blocked client holds comes back when it goes, though nothing is read from it.
		leaver.call(publishTo("q", "never confirmed"), wire.ConnectionBlocked)
		must(t, leaver.conn.Close())
		consumer.call(consumeFrom("q", "", noAck), wire.BasicConsumeOk)
		if got := consumer.message(wire.BasicDeliver); got != "early" {
			t.Errorf("got %q", got)
		}

		if d := sender.call(publishTo("q", "late"), wire.ConnectionBlocked); !strings.Contains(d.ShortString(), "nearly full") {
			t.Error("connection.blocked does not give the reason")
		}
		sender.silentFor(time.Minute) // far longer than its heartbeats may be missed
		full.Store(false)
		sender.expect(wire.ConnectionUnblocked)
		sender.expect(wire.BasicAck)
		if got := consumer.message(wire.BasicDeliver); got != "late" {
			t.Errorf("got %q", got)
		}
	}, volume)
}

func TestAcknowledgementsCountFromAClientThatHasStoppedListening(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.Send(&message.Message{Destination: message.Queue("q")})
		near, far := r.sockets()
		deaf := &oneWay{Conn: far}
		p := &peer{t: t, conn: r.serve(near, deaf), frameMax: wire.MaxFrameSize}
		p.login(0, 0, 0)
		p.write(getFrom("q"))
		p.message(wire.BasicGetOk)
		deaf.broken.Store(true)
		p.write(declareDurable("q"))
		synctest.Wait()
		p.write(ackFrame(1))
		must(t, near.Close())
		r.serving.Wait()
		r.peer().call(getFrom("q"), wire.BasicGetEmpty)
	})
}

// oneWay is a socket whose writes can be made to fail.
type oneWay struct {
	net.Conn
	broken atomic.Bool
}

func (c *oneWay) Write(p []byte) (int, error) {
	if c.broken.Load() {
		return 0, errors.New("broken pipe")
	}
	return c.Conn.Write(p)
}

func TestAConsumerMayStopReadingForALongJob(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		p := r.peer()
		p.call(declareDurable("q"), wire.QueueDeclareOk)
		p.call(consumeFrom("q", "", 0), wire.BasicConsumeOk)
		r.Send(&message.Message{Destination: message.Queue("q"), Body: []byte("next job")})
		time.Sleep(time.Hour)
		p.message(wire.BasicDeliver)
		p.call(slices.Concat(ackFrame(1), getFrom("q")), wire.BasicGetEmpty)
	})
}

func TestAnIdleTransactionIsRolledBackAndItsCommitSaysSo(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		p := r.peer()
		p.call(declareDurable("q"), wire.QueueDeclareOk)
		p.call(on(wire.TxSelect).End(), wire.TxSelectOk)
		time.Sleep(time.Hour) // one that holds nothing may idle
		p.call(slices.Concat(publishTo("q", "a"), on(wire.TxCommit).End()), wire.TxCommitOk)
		p.write(publishTo("q", "b"))
		time.Sleep(6 * time.Minute)
		p.write(on(wire.TxCommit).End())
		p.refused(wire.PreconditionFailed, "limits.transaction_idle")
	})
}

// counted is a socket that counts its writes.
type counted struct {
	net.Conn
	writes atomic.Int64
}

func (c *counted) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestManyFramesShareOneWrite(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		near, far := r.sockets()
		socket := &counted{Conn: far}
		p := &peer{t: t, conn: r.serve(near, socket), frameMax: wire.MaxFrameSize}
		p.login(0, 0, 0)
		p.call(declareDurable("q"), wire.QueueDeclareOk)
		p.write(bytes.Repeat(publishTo("q", strings.Repeat("x", 1024)), 1000))
		synctest.Wait()
		socket.writes.Store(0)
		p.call(consumeFrom("q", "", 0), wire.BasicConsumeOk)
		for range 1000 {
			p.message(wire.BasicDeliver)
		}
		if writes := socket.writes.Load(); writes > 20 {
			t.Errorf("1,000 deliveries took %d writes", writes)
		}
	})
}
