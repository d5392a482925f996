package stomp

import (
	"testing"

	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
)

func TestQueueHeadersAreNotPassedOn(t *testing.T) {
	r, p := filled(t)
	p.send("q", "a", "x-max-length:5", "durable:true", "exclusive:gold")
	p.do("SUBSCRIBE", "id:0", "destination:q")
	p.message("a", "x-max-length", "durable", "exclusive:gold")

	p.do("SUBSCRIBE", "id:1", "destination:/topic/t")
	r.connect().send("/topic/t", "b", "x-max-length:5")
	p.message("b", "x-max-length:5")
}

func TestAQueueMadeByUseTakesTheFirstArguments(t *testing.T) {
	r, p := filled(t, "a")
	p.do("SUBSCRIBE", "id:0", "destination:q", "durable:true", "auto-delete:true", "selector:n = 1")
	p.do("UNSUBSCRIBE", "id:0")
	r.holds("q", "a")
	p.send("q", "b", "x-max-length:2", "x-overflow:reject-publish")
	p.frame("SEND", "destination:q")
	p.refused("full")
	p = r.connect()
	p.frame("SEND", "destination:q", "x-max-length:3")
	p.refused("inequivalent arg 'x-max-length'")
	r.holds("q", "a", "b")
}

func TestOnlyTheMessageIsTransient(t *testing.T) {
	r, p := filled(t)
	p.send("q", "a", "persistent:false")
	p.disconnect()
	r.holds("q", "a")
}

func TestAnExistingQueueGetsAnExclusiveConsumerAndKeepsItsMessages(t *testing.T) {
	r, p := filled(t, "a")
	p.do("SUBSCRIBE", "id:0", "destination:q", "exclusive:true", "ack:client")
	p.message("a")
	other := r.connect()
	other.frame("SUBSCRIBE", "id:0", "destination:q")
	other.refused("in exclusive use")
	p.disconnect()
	r.holds("q", "a")
}

func TestANamedQueueCollectsWhatItsSelectorMatches(t *testing.T) {
	r, sender := filled(t)
	subscribe := func(more ...string) *peer {
		p := r.connect()
		p.frame("SUBSCRIBE", append(more, "id:0", "destination:/topic/t", "x-queue-name:n", "persistent:true", "ack:client", "receipt:r")...)
		return p
	}
	publish := func() {
		sender.send("/topic/t", "1", "n:1")
		sender.send("/topic/t", "2", "n:2")
	}
	leave := func(p *peer, bodies ...string) {
		t.Helper()
		p.expect("RECEIPT")
		for _, body := range bodies {
			p.message(body)
		}
		p.disconnect()
	}
	first := subscribe("selector:n = 1")
	first.expect("RECEIPT")
	subscribe("selector:n = 2").refused("another selector")
	first.disconnect()
	publish()
	leave(subscribe("selector:n = 2"), "1")
	publish()
	r.holds("n", "1", "2")

	must(t, r.Session().Bind(declare.BindingSpec{Exchange: message.TopicExchange, Key: "t", To: "n"}))
	publish()
	leave(subscribe("selector:n = 1"), "1", "1")
	publish()
	r.holds("n", "1", "2", "1", "2", "1", "2")
	subscribe("no-local:true").refused("cannot leave out")
}

func TestARefusedSubscribeLeavesNoQueue(t *testing.T) {
	r, p := filled(t)
	p.frame("SUBSCRIBE", "id:0", "destination:/exchange/missing/k", "x-queue-name:n", "persistent:true")
	p.refused("no exchange")
	if status := r.Destination(message.Queue("n")); status.Destination != (message.Destination{}) {
		t.Errorf("the queue is there: %+v", status)
	}
}
