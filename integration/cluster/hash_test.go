//go:build interop

package cluster

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// amqpChannelAt waits until a node lets a client in.
func amqpChannelAt(t *testing.T, n *hubtest.Node) (ch *amqp.Channel) {
	hubtest.Eventually(t, "a channel", func() bool {
		conn, err := amqp.Dial("amqp://" + user + ":" + password + "@" + n.Addr("amqp") + "/")
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			ch, err = conn.Channel()
		}
		return err == nil
	})
	return ch
}

func TestAKeyKeepsItsQueueAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "")
	c.Start()
	kinds, queues := []string{"x-consistent-hash", "x-modulus-hash"}, []string{"a", "b", "c", "d"}
	spread := func(ch *amqp.Channel) string {
		hubtest.Must(t, ch.Confirm(false))
		for key := range 40 {
			sent, err := ch.PublishWithDeferredConfirm(kinds[key%2], fmt.Sprint(key), false, false, amqp.Publishing{})
			if err != nil || !sent.Wait() {
				t.Fatalf("key %d was not confirmed: %v", key, err)
			}
		}
		var keys []string
		for _, queue := range queues {
			for d, found, _ := ch.Get(queue, true); found; d, found, _ = ch.Get(queue, true) {
				keys = append(keys, queue+d.RoutingKey)
			}
		}
		if len(keys) != 40 {
			t.Fatalf("the queues had %v", keys)
		}
		return strings.Join(keys, " ")
	}

	leader := leaderOf(t, c, "/")
	ch := amqpChannelAt(t, leader)
	for _, kind := range kinds {
		hubtest.Must(t, ch.ExchangeDeclare(kind, kind, true, false, false, false, nil))
		for i, queue := range queues {
			_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
			hubtest.Must(t, err)
			hubtest.Must(t, ch.QueueBind(queue, fmt.Sprint(i+1), kind, false, nil))
		}
	}
	before := spread(ch)
	leader.Kill()
	if after := spread(amqpChannelAt(t, leaderOf(t, c, "/"))); after != before {
		t.Errorf("before the failover: %s\nafter it: %s", before, after)
	}
}
