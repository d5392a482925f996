package running

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// AMQP tells a stream's end only by silence.
const (
	// emptyAfter is the silence that makes a stream empty, unless it is known to have had a message.
	emptyAfter = 3 * time.Second
	// endAfter is the silence that ends a stream's last batch, and a busy one is followed for followFor at most.
	endAfter, followFor = 500 * time.Millisecond, 2 * time.Second
	amqpTimeout         = 30 * time.Second
)

// ParseAMQP takes the URL of a broker's AMQP listener, which names no virtual host.
func ParseAMQP(flag, text string) (*url.URL, error) {
	u, err := parseURL(flag, text, "amqp", "5672")
	if err == nil && u.Path != "" && u.Path != "/" {
		return nil, fmt.Errorf("%s is for every virtual host, so end its URL after the port", flag)
	}
	return u, err
}

// Streams reads those of one virtual host. It is safe for concurrent use.
type Streams struct{ conn *amqp.Connection }

// DialStreams logs in. Close the result.
func DialStreams(broker *url.URL, vhost string) (*Streams, error) {
	conn, err := amqp.DialConfig(broker.String(), amqp.Config{Vhost: vhost, Heartbeat: amqpTimeout / 3, Dial: amqp.DefaultDial(amqpTimeout)})
	if err != nil {
		return nil, fmt.Errorf("cannot log in to the virtual host %q at %s: %w", vhost, broker.Host, err)
	}
	return &Streams{conn}, nil
}

// Close logs out.
func (s *Streams) Close() { _ = s.conn.CloseDeadline(time.Now().Add(amqpTimeout)) } // nothing was written

// CountAfter returns how many offsets a stream has after one, or in all if that is nil.
func (s *Streams) CountAfter(ctx context.Context, stream string, offset *uint64) (int64, error) {
	if offset != nil {
		last, found, err := s.offsetAt(ctx, stream, "last", amqpTimeout)
		if err == nil && !found {
			err = errors.New("it gave no message, though it has had some")
		}
		return max(last-int64(*offset), 0), err
	}
	first, found, err := s.offsetAt(ctx, stream, "first", emptyAfter)
	if err != nil || !found {
		return 0, err
	}
	later, err := s.CountAfter(ctx, stream, new(uint64(first)))
	return later + 1, err
}

// offsetAt returns that of a stream's first or last message.
func (s *Streams) offsetAt(ctx context.Context, stream, end string, patience time.Duration) (offset int64, found bool, _ error) {
	ch, err := s.conn.Channel()
	if err != nil {
		return 0, false, err
	}
	defer ch.Close()
	if err := ch.Qos(100, 0, false); err != nil {
		return 0, false, err
	}
	deliveries, err := ch.Consume(stream, "", false, false, false, false, amqp.Table{"x-stream-offset": end})
	if err != nil {
		return 0, false, err
	}
	var enough <-chan time.Time
	for silence := time.NewTimer(patience); ; silence.Reset(endAfter) {
		select {
		case d, open := <-deliveries:
			offset, found = d.Headers["x-stream-offset"].(int64)
			switch {
			case !open || !found:
				return 0, false, errors.New("the broker ended the consumer, or gave no offset")
			case end == "first":
				return offset, true, nil
			case enough == nil:
				enough = time.After(followFor)
			}
			if err := d.Ack(false); err != nil { // which only gives credit
				return 0, false, err
			}
		case <-silence.C:
			return offset, found, nil
		case <-enough:
			return offset, found, nil
		case <-ctx.Done():
			return 0, false, ctx.Err()
		}
	}
}
