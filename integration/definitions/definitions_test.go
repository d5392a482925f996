// Package definitions starts a second hub on what sluice definitions prints of the first.
package definitions

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const users = `
users:
  guest: {password: guest, admin: true}
  ann: {password: guest, read: [/topic/open.*, tap], create: tap}
  bob: {password: guest, read: /topic/open.*}
queues:
  half: {arguments: {x-max-length: 1}}
flows:
  out: {from: /topic/unused, to: "file:out"}
`

func channelOf(t *testing.T, hub *hubtest.Hub, user string) *amqp.Channel {
	conn, err := amqp.Dial("amqp://" + user + ":guest@" + hub.Addr("amqp"))
	hubtest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	hubtest.Must(t, err)
	hubtest.Must(t, channel.Confirm(false))
	return channel
}

// subscribe makes or resumes a durable subscription over STOMP, and returns the frames up to the first that has the text.
// It tries again while the client id is still an earlier connection's.
func subscribe(t *testing.T, hub *hubtest.Hub, user, text string) (frames string) {
	hubtest.Eventually(t, "a frame with "+text, func() bool {
		conn, err := net.Dial("tcp", hub.Addr("stomp"))
		hubtest.Must(t, err)
		defer conn.Close()
		hubtest.Must(t, conn.SetDeadline(time.Now().Add(hubtest.Patience)))
		fmt.Fprintf(conn, "CONNECT\nlogin:%s\npasscode:guest\nclient-id:till\n\n\x00SUBSCRIBE\ndestination:/topic/#\nactivemq.subscriptionName:${n}\n"+
			"selector:size = '${L}'\nno-local:true\nack:client\nreceipt:1\n\n\x00", user)
		frames = ""
		for reader := bufio.NewReader(conn); err == nil && !strings.Contains(frames, text); {
			var frame string
			frame, err = reader.ReadString(0)
			frames += frame
		}
		return err == nil
	})
	return frames
}

func declare(t *testing.T, hub *hubtest.Hub) {
	c := channelOf(t, hub, "guest")
	for name, arguments := range map[string]amqp.Table{
		"fifo": nil, "tap": nil, "null": nil, "odd*": nil, "half": {"x-max-length": 9, "x-overflow": "reject-publish"},
		"work ${a}": {"x-queue-type": "quorum", "x-dead-letter-exchange": "inner", "x-dead-letter-routing-key": "7", "x-message-ttl": 0, "x-unknown": 1},
	} {
		_, err := c.QueueDeclare(name, true, false, false, false, arguments)
		hubtest.Must(t, err)
	}
	hubtest.Must(t, c.ExchangeDeclare("inner", "headers", true, false, true, false, nil))
	hubtest.Must(t, c.QueueBind("null", "~", "inner", false, amqp.Table{"x-match": "any", "code": "7", "count": 7}))
	hubtest.Must(t, c.QueueBind("null", "raw", "inner", false, amqp.Table{"bytes": []byte{1}}))
	hubtest.Must(t, c.ExchangeBind("amq.topic", "null", "amq.direct", false, nil))
	hubtest.Must(t, channelOf(t, hub, "ann").QueueBind("tap", "#", "amq.topic", false, nil))
	subscribe(t, hub, "ann", "RECEIPT")
	hub.CLI("send", "by-use", "one")
	hub.CLI("subscription", "create", "inner", "/exchange/inner")
}

// definitions returns the file without what is particular to one hub, and the comments at its end.
func definitions(hub *hubtest.Hub) (file, leftOut string) {
	file, leftOut, _ = strings.Cut(hub.CLI("definitions"), "# These are left out")
	var kept []string
	listen := false
	for line := range strings.Lines(file) {
		if !strings.HasPrefix(line, " ") {
			listen = strings.HasPrefix(line, "listen:")
		}
		if !listen && !strings.HasPrefix(line, "#") {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, ""), leftOut
}

func TestAnEmptyHubBecomesLikeTheOneThatPrintedItsDefinitions(t *testing.T) {
	first := hubtest.Start(t, users)
	declare(t, first)
	file, leftOut := definitions(first)
	hubtest.Contains(t, leftOut, `the queue "odd*"`, `with the key "raw"`)
	if strings.Contains(file, "flow.out") || strings.Count(leftOut, "\n") != 3 {
		t.Errorf("there is a flow's subscription, or more is left out:\n%s%s", file, leftOut)
	}

	second := hubtest.New(t, file)
	second.Env = []string{"SECRET_USERS_GUEST_PASSWORD=guest", "SECRET_USERS_ANN_PASSWORD=guest", "SECRET_USERS_BOB_PASSWORD=guest"}
	second.Start()
	again, _ := definitions(second)
	if diff := cmp.Diff(file, again); diff != "" {
		t.Errorf("the second hub prints something else:\n%s", diff)
	}
	for _, hub := range []*hubtest.Hub{first, second} {
		c := channelOf(t, hub, "guest")
		send := func(exchange, key string, m amqp.Publishing) bool {
			m.Body = fmt.Append(nil, key, m.Priority)
			confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, m)
			hubtest.Must(t, err)
			return confirm.Wait()
		}
		for queue, want := range map[string]string{"fifo": "fifo1", "by-use": "by-use9"} {
			send("", queue, amqp.Publishing{Priority: 1})
			send("", queue, amqp.Publishing{Priority: 9})
			hubtest.Contains(t, hub.Receive(queue), want)
		}
		if !send("", "half", amqp.Publishing{}) || send("", "half", amqp.Publishing{}) {
			t.Error("the queue does not have the file's limit and the client's overflow")
		}
		send("", "work ${a}", amqp.Publishing{Headers: amqp.Table{"code": "7"}})
		hubtest.Contains(t, hub.Receive("null"), "work ${a}")

		large := amqp.Publishing{Headers: amqp.Table{"size": "${L}"}}
		send("amq.topic", "secret", large)
		send("amq.topic", "open.small", amqp.Publishing{})
		send("amq.topic", "open.large", large)
		hubtest.Contains(t, hub.Receive("tap"), "open.small")
		hubtest.Contains(t, subscribe(t, hub, "ann", "MESSAGE"), "open.large0")
		subscribe(t, hub, "bob", "no read right")
		if send("inner", "", amqp.Publishing{}) {
			t.Error("the internal exchange takes a message")
		}
	}
}

func TestASubscriptionKeepsItsFurtherTopicsAndItsArguments(t *testing.T) {
	first := hubtest.Start(t, "")
	conn, err := net.Dial("tcp", first.Addr("stomp"))
	hubtest.Must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "CONNECT\nlogin:guest\npasscode:guest\n\n\x00",
		"SUBSCRIBE\ndestination:/topic/a,/topic/b\nactivemq.subscriptionName:both\nx-max-length:2\n\n\x00DISCONNECT\nreceipt:r\n\n\x00")
	answers, err := io.ReadAll(conn)
	hubtest.Must(t, err)
	hubtest.Contains(t, string(answers), "RECEIPT")

	file := first.CLI("definitions")
	second := hubtest.Start(t, file[strings.Index(file, "subscriptions:"):])
	for _, topic := range []string{"a", "b", "a"} {
		second.CLI("send", "/topic/"+topic, topic)
	}
	if got := second.CLI("receive", "/subscription/both", "--count", "2"); got != "b\na\n" {
		t.Errorf("the subscription held %q, from:\n%s", got, file)
	}
}
