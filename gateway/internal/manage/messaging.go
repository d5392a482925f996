package manage

import (
	"cmp"
	"context"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

// Publish is AMQP's basic.publish with a confirm. keys are further routing keys. If the caller may enter the
// virtual host and the exchange exists, any refusal but Unavailable is Invalid, since it is one of the message.
func (o *Operator) Publish(vhost string, m *message.Message, keys []string) (routed bool, _ error) {
	if err := o.needExchange(vhost, m.Destination.Exchange); err != nil {
		return false, err
	}
	err := o.inAMQPSession(vhost, func(session *broker.Session) (err error) {
		routed, err = session.SendWith(m, broker.SendOptions{Keys: keys})
		if code := CodeOf(err); code != 0 && code != Unavailable {
			return errorf(Invalid, "%v", err)
		}
		return err
	})
	return routed, err
}

// Get is AMQP's basic.get, for up to count messages. It shows each to visit, and in the end settles them all
// with the outcome. After an error they go back to the queue as they were.
func (o *Operator) Get(ctx context.Context, vhost, queue string, count int, outcome broker.Outcome, visit func(*broker.Event) error) error {
	if err := o.needQueue(vhost, queue); err != nil {
		return err
	}
	return o.inAMQPSession(vhost, func(session *broker.Session) error {
		for range count {
			found, err := getOne(ctx, session, message.Queue(queue), visit)
			if err != nil {
				session.Conn().Excuse()
				return err
			}
			if !found {
				break
			}
		}
		return session.Settle(broker.Settlement{Multiple: true, Outcome: outcome})
	})
}

func getOne(ctx context.Context, session *broker.Session, from message.Destination, visit func(*broker.Event) error) (found bool, _ error) {
	conn := session.Conn()
	found, err := session.Get(from, nil, false)
	for found && err == nil {
		var events []broker.Event
		events, err = conn.Next(ctx)
		for i := range events {
			switch e := &events[i]; e.Kind {
			case broker.Got:
				defer conn.DropTaken()
				return true, visit(e)
			case broker.Expelled:
				err = errorf(Conflict, "%s", e.Data)
			}
		}
	}
	return false, err
}

// TryRoundTrip passes a message through a temporary queue of a virtual host that the caller may see.
func (o *Operator) TryRoundTrip(ctx context.Context, vhost string) error {
	if err := o.needToSee(vhost); err != nil {
		return err
	}
	options := o.ConnOptions(vhost)
	options.User = o.unrestricted()
	return o.runAndSync(options, func(session *broker.Session) error {
		queue, err := session.Temporary("probe", false)
		if err != nil {
			return err
		}
		if _, err := session.SendWith(&message.Message{Destination: queue}, broker.SendOptions{}); err != nil {
			return err
		}
		found, err := getOne(ctx, session, queue, func(*broker.Event) error { return nil })
		if !found {
			return cmp.Or(err, errorf(Unavailable, "a message was accepted, and not delivered"))
		}
		return session.Settle(broker.Settlement{Multiple: true, Outcome: broker.Ack})
	})
}
