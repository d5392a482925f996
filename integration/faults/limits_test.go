package faults

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestEachLimitIsReachedAndThenRefused(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "limits: {max_message_size: 1MiB}\nqueues: {'few*': {max_messages: 5}, 'small*': {max_bytes: 1000}}")
	x := func(n int) string { return strings.Repeat("x", n) }
	// An attempt goes as far as n, and returns the refusal, if there is one.
	type attempt func(t *testing.T, n int) string
	stomp := func(frames func(n int) string) attempt {
		return func(t *testing.T, n int) string {
			c := login(t, hub)
			for answer := c.ask(frames(n) + "DISCONNECT\nreceipt:end\n\n\x00"); !strings.Contains(answer, "receipt-id:end"); answer = c.next() {
				if !strings.HasPrefix(answer, "RECEIPT") {
					return answer
				}
			}
			return ""
		}
	}
	repeated := func(format string) attempt {
		return stomp(func(n int) string {
			var frames strings.Builder
			for i := range n {
				fmt.Fprintf(&frames, format, i)
			}
			return frames.String()
		})
	}
	publish := func(message func(n int) amqp.Publishing) attempt {
		return func(t *testing.T, n int) string {
			conn, err := amqp.Dial(hub.AMQPURL())
			must(t, err)
			defer conn.Close()
			channel, err := conn.Channel()
			must(t, err)
			closed := channel.NotifyClose(make(chan *amqp.Error, 1))
			must(t, channel.Confirm(false))
			if confirm, err := channel.PublishWithDeferredConfirm("amq.topic", "a", false, false, message(n)); err == nil && confirm.Wait() {
				return ""
			}
			return fmt.Sprint(<-closed)
		}
	}
	rest := func(ask func(n int) (line, body string)) attempt {
		return func(t *testing.T, n int) string {
			line, body := ask(n)
			method, path, _ := strings.Cut(line, " ")
			request, err := http.NewRequest(method, hub.URL("/api/v1"+path), strings.NewReader(body))
			must(t, err)
			request.SetBasicAuth("guest", "guest")
			// The refusal comes in place of the 100 Continue, before any of the body.
			request.Header.Set("Expect", "100-continue")
			response, err := (&http.Transport{ExpectContinueTimeout: hubtest.Patience, DisableKeepAlives: true}).RoundTrip(request)
			must(t, err)
			defer response.Body.Close()
			if response.StatusCode < 300 {
				return ""
			}
			answer, err := io.ReadAll(response.Body)
			must(t, err)
			return response.Status + string(answer)
		}
	}
	const tenYears = 10 * 365 * 24 * 3600 * 1000
	for _, limit := range []struct {
		name string
		most int
		says string
		try  attempt
	}{
		{"STOMP body", 1 << 20, "limit of 1048576 bytes", stomp(func(n int) string { return sendFrame("/queue/a", x(n)) })},
		{"STOMP body without a length", 1 << 20, "limit of 1048576 bytes", stomp(func(n int) string { return "SEND\ndestination:/queue/a\n\n" + x(n) + "\x00" })},
		{"STOMP headers", 64 << 10, "limit of 65536 bytes", stomp(func(n int) string {
			const others = "destination:/queue/a\npad:"
			return "SEND\n" + others + x(n-len(others)-1) + "\n\n\x00"
		})},
		{"queue name", 255, "255", stomp(func(n int) string { return sendFrame("/queue/"+x(n), "") })},
		{"subscription id", 1024, "1024", stomp(func(n int) string { return "SUBSCRIBE\ndestination:/queue/idle\nid:" + x(n) + "\n\n\x00" })},
		{"subscriptions", 10_000, "10000", repeated("SUBSCRIBE\ndestination:/queue/idle\nid:%d\n\n\x00")},
		{"open transactions", 1000, "1000", repeated("BEGIN\ntransaction:%d\n\n\x00")},
		{"max_messages", 5, "full", stomp(func(n int) string { return strings.Repeat(sendFrame(fmt.Sprint("/queue/few", n), ""), n) })},
		{"max_bytes", 1000, "full", stomp(func(n int) string { return sendFrame(fmt.Sprint("/queue/small", n), x(n)) })},
		{"selector depth", 100, "100", stomp(func(n int) string {
			return "SUBSCRIBE\ndestination:/queue/idle\nid:1\nselector:" + strings.Repeat("(", n) + "a = 1" + strings.Repeat(")", n) + "\n\n\x00"
		})},
		{"AMQP body", 1 << 20, "406", publish(func(n int) amqp.Publishing { return amqp.Publishing{Body: make([]byte, n)} })},
		{"AMQP properties", 64, "406", publish(func(kib int) amqp.Publishing {
			return amqp.Publishing{Headers: amqp.Table{"pad": x(kib<<10 - 64)}}
		})},
		{"AMQP nesting", 30, "502", publish(func(n int) amqp.Publishing {
			table := amqp.Table{}
			for range n {
				table = amqp.Table{"in": table}
			}
			return amqp.Publishing{Headers: table}
		})},
		{"AMQP expiration", tenYears, "406", publish(func(n int) amqp.Publishing { return amqp.Publishing{Expiration: fmt.Sprint(n)} })},
		{"XPath expression", 1024, "1024", stomp(func(n int) string {
			return "SUBSCRIBE\ndestination:/queue/idle\nid:1\nselector:XPATH '" + x(n) + "'\n\n\x00"
		})},
		{"costly tests in a selector", 64, "64", stomp(func(n int) string {
			return "SUBSCRIBE\ndestination:/queue/idle\nid:1\nselector:" + strings.Repeat("XPATH '/a' OR ", n) + "FALSE\n\n\x00"
		})},
		{"REST body", 1 << 20, "limits.max_message_size", rest(func(n int) (string, string) { return "POST /messages?destination=a", x(n) })},
		{"lease", 3600, "1h", rest(func(n int) (string, string) { return fmt.Sprintf("POST /receivers?destination=idle&lease=%ds", n), "" })},
		{"page of messages", 1000, "1000", rest(func(n int) (string, string) { return fmt.Sprint("GET /messages?destination=idle&limit=", n), "" })},
	} {
		t.Run(limit.name, func(t *testing.T) {
			if refusal := limit.try(t, limit.most); refusal != "" {
				t.Errorf("%d was refused: %.300q", limit.most, refusal)
			}
			contains(t, limit.try(t, limit.most+1), limit.says)
		})
	}
	served(t, hub)
}

func TestTheDiskLimitRefusesUntilConsumersMakeRoom(t *testing.T) {
	t.Parallel()
	const size = 64 << 10
	hub := hubtest.Start(t, "limits: {disk: 8MiB}")
	confirmed, answer := login(t, hub).sendUntilRefused("/queue/a", 0, size)
	contains(t, answer, "ERROR", "limits.disk")
	drain(t, hub, "/queue/a", confirmed, size)
	awaitSend(t, hub, "/queue/b", numbered(0, size))
}
