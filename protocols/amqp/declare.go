package amqp

import (
	"math"
	"strings"

	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

// queueName resolves a queue's name: an empty one is the last that the channel declared.
func (ch *channel) queueName(name string) (string, error) {
	switch {
	case name != "":
		return name, nil
	case ch.lastQueue != "":
		return ch.lastQueue, nil
	}
	return "", wire.Errorf(wire.NotFound, "no previously declared queue")
}

// stripLineBreaks removes line breaks from a name, as RabbitMQ does where one is declared, bound or deleted.
var stripLineBreaks = strings.NewReplacer("\r", "", "\n", "").Replace

func count(n int) uint32 { return uint32(min(n, math.MaxInt32)) }

func (ch *channel) declareQueue(d *wire.Decoder) error {
	d.Short()
	spec := declare.QueueSpec{Name: stripLineBreaks(d.ShortString())}
	var noWait bool
	d.Bits(&spec.Passive, &spec.Durable, &spec.Exclusive, &spec.AutoDelete, &noWait)
	spec.Arguments = d.Table()
	if err := d.Err(); err != nil {
		return err
	}
	declared := ch.session.DeclareQueue
	if spec.Name == directReplyTo || strings.HasPrefix(spec.Name, directReplyTo+".") {
		declared = ch.declareDirectReply
	}
	info, err := declared(spec)
	if err != nil {
		return err
	}
	ch.lastQueue = info.Name
	if !noWait {
		ch.conn.reply(ch.begin(wire.QueueDeclareOk).ShortString(info.Name).Long(count(info.Messages)).Long(count(info.Consumers)))
	}
	return nil
}

// declareDirectReply answers the declare of a direct reply-to name. An RPC server sends one to
// learn whether its caller is still connected.
func (ch *channel) declareDirectReply(spec declare.QueueSpec) (declare.QueueInfo, error) {
	if spec.Name != directReplyTo {
		_, err := ch.session.DeclareQueue(declare.QueueSpec{Name: spec.Name, Passive: true})
		if err != nil && refusal.CodeOf(err) != refusal.Locked {
			return declare.QueueInfo{}, err
		}
	}
	return declare.QueueInfo{Name: strings.Clone(spec.Name), Consumers: 1}, nil
}

// purgeOrDeleteQueue is queue.purge or queue.delete.
func (ch *channel) purgeOrDeleteQueue(method wire.Method, d *wire.Decoder) error {
	_, name := d.Short(), d.ShortString()
	var ifUnused, ifEmpty, noWait bool
	if method == wire.QueuePurge {
		noWait = d.Bit()
	} else {
		d.Bits(&ifUnused, &ifEmpty, &noWait)
	}
	if err := d.Err(); err != nil {
		return err
	}
	queue, err := ch.queueName(name)
	if err != nil {
		return err
	}
	var removed int
	if method == wire.QueuePurge {
		removed, err = ch.session.Purge(queue)
	} else {
		removed, err = ch.session.DeleteQueue(stripLineBreaks(queue), ifUnused, ifEmpty)
	}
	if err == nil && !noWait {
		ch.conn.reply(ch.begin(method.OkMethod()).Long(count(removed)))
	}
	return err
}

func (ch *channel) declareExchange(d *wire.Decoder) error {
	d.Short()
	spec := declare.ExchangeSpec{Name: stripLineBreaks(d.ShortString()), Type: d.ShortString()}
	var noWait bool
	d.Bits(&spec.Passive, &spec.Durable, &spec.AutoDelete, &spec.Internal, &noWait)
	spec.Arguments = d.Table()
	if err := d.Err(); err != nil {
		return err
	}
	if err := ch.session.DeclareExchange(spec); err != nil {
		return err
	}
	ch.replyOk(wire.ExchangeDeclareOk, noWait)
	return nil
}

func (ch *channel) deleteExchange(d *wire.Decoder) error {
	_, name := d.Short(), d.ShortString()
	var ifUnused, noWait bool
	d.Bits(&ifUnused, &noWait)
	if err := d.Err(); err != nil {
		return err
	}
	if err := ch.session.DeleteExchange(stripLineBreaks(name), ifUnused); err != nil {
		return err
	}
	ch.replyOk(wire.ExchangeDeleteOk, noWait)
	return nil
}

// bind makes or removes a binding, to a queue or to an exchange.
func (ch *channel) bind(method wire.Method, d *wire.Decoder) (err error) {
	d.Short()
	spec := declare.BindingSpec{
		To: stripLineBreaks(d.ShortString()), Exchange: stripLineBreaks(d.ShortString()), Key: d.ShortString(),
		ToExchange: method == wire.ExchangeBind || method == wire.ExchangeUnbind,
	}
	noWait := false
	if method != wire.QueueUnbind { // which has no no-wait field
		noWait = d.Bit()
	}
	spec.Arguments = d.Table()
	if err := d.Err(); err != nil {
		return err
	}
	if !spec.ToExchange {
		if spec.To == "" && spec.Key == "" {
			spec.Key = ch.lastQueue
		}
		spec.To, err = ch.queueName(spec.To)
		if err != nil {
			return err
		}
	}
	if method == wire.QueueBind || method == wire.ExchangeBind {
		err = ch.session.Bind(spec)
	} else {
		err = ch.session.Unbind(spec)
	}
	if err == nil {
		ch.replyOk(method.OkMethod(), noWait)
	}
	return err
}
