package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	native "github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

const limitedHub = `
listen: {smtp: "${ADDR_SMTP}"}
mailboxes: {"*@example.org": /queue/mail}
limits: {max_message_size: 1MiB}
users:
  guest: {password: guest, admin: true}
  crowd: {password: crowd, admin: true}
  member: {password: member}
  owner: {password: owner}
queues:
  "few*": {max_messages: 5}
  "small*": {max_bytes: 1000}
  idle: {audit: {for: 1h}, track: {for: 1h}}
  csv: {steps: [split: csv]}
community:
  limits: {channels_each: 3, alliances_each: 2, subjects_each: 40, dedicated_each: 2}
topics:
  json: {steps: [split: json]}
`

func startLimited(t *testing.T) probe {
	t.Helper()
	config := limitedHub
	for hop := 1; hop <= 33; hop++ {
		config += fmt.Sprintf("  hop%d: {steps: [link: /topic/hop%d]}\n", hop, hop-1)
	}
	p := probe{hubtest.Start(t, config)}
	for _, member := range []string{"member", "owner"} {
		if refusal := request(t, p.hub, "guest", "POST /community/register", `{"member": "`+member+`"}`); refusal != "" {
			t.Fatal(refusal)
		}
	}
	return p
}

func TestEachLimitIsReachedAndThenRefused(t *testing.T) {
	t.Parallel()
	p := startLimited(t)
	reach(t, slices.Concat(p.wireLimits(), p.nativeLimits(), p.httpLimits(), p.stepLimits(), p.communityLimits()))
	served(t, p.hub)
}

func (p probe) wireLimits() []limit {
	const tenYears = 10 * 365 * 24 * 3600 * 1000
	selector := func(text func(n int) string) attempt {
		return p.stomp(func(n int) string {
			return "SUBSCRIBE\ndestination:/queue/idle\nid:1\nselector:" + text(n) + "\n\n\x00"
		})
	}
	return []limit{
		{"STOMP body", 1 << 20, "limit of 1048576 bytes", p.stomp(func(n int) string { return sendFrame("/queue/a", x(n)) })},
		{"STOMP body without a length", 1 << 20, "limit of 1048576 bytes", p.stomp(func(n int) string { return "SEND\ndestination:/queue/a\n\n" + x(n) + "\x00" })},
		{"STOMP headers", 64 << 10, "limit of 65536 bytes", p.stomp(func(n int) string {
			const others = "destination:/queue/a\npad:"
			return "SEND\n" + others + x(n-len(others)-1) + "\n\n\x00"
		})},
		{"queue name", 255, "255", p.stomp(func(n int) string { return sendFrame("/queue/"+x(n), "") })},
		{"subscription id", 1024, "1024", p.stomp(func(n int) string { return "SUBSCRIBE\ndestination:/queue/idle\nid:" + x(n) + "\n\n\x00" })},
		{"subscriptions", 10_000, "10000", p.repeated("SUBSCRIBE\ndestination:/queue/idle\nid:%d\n\n\x00")},
		{"open transactions", 1000, "1000", p.repeated("BEGIN\ntransaction:%d\n\n\x00")},
		{"max_messages", 5, "full", p.stomp(func(n int) string { return strings.Repeat(sendFrame(fmt.Sprint("/queue/few", n), ""), n) })},
		{"max_bytes", 1000, "full", p.stomp(func(n int) string { return sendFrame(fmt.Sprint("/queue/small", n), x(n)) })},
		{"selector depth", 100, "100", p.stomp(func(n int) string {
			return "SUBSCRIBE\ndestination:/queue/idle\nid:1\nselector:" + strings.Repeat("(", n) + "a = 1" + strings.Repeat(")", n) + "\n\n\x00"
		})},
		{"AMQP body", 1 << 20, "406", p.publish(func(n int) amqp.Publishing { return amqp.Publishing{Body: make([]byte, n)} })},
		{"AMQP properties", 64, "406", p.publish(func(kib int) amqp.Publishing {
			return amqp.Publishing{Headers: amqp.Table{"pad": x(kib<<10 - 64)}}
		})},
		{"AMQP nesting", 30, "502", p.publish(func(n int) amqp.Publishing {
			table := amqp.Table{}
			for range n {
				table = amqp.Table{"in": table}
			}
			return amqp.Publishing{Headers: table}
		})},
		{"AMQP expiration", tenYears, "406", p.publish(func(n int) amqp.Publishing { return amqp.Publishing{Expiration: fmt.Sprint(n)} })},
		{"XPath expression", 1024, "1024", p.stomp(func(n int) string {
			return "SUBSCRIBE\ndestination:/queue/idle\nid:1\nselector:XPATH '" + x(n) + "'\n\n\x00"
		})},
		{"costly tests in a selector", 64, "64", p.stomp(func(n int) string {
			return "SUBSCRIBE\ndestination:/queue/idle\nid:1\nselector:" + strings.Repeat("XPATH '/a' OR ", n) + "FALSE\n\n\x00"
		})},
		{"temporary name", 1024, "1024", p.stomp(func(n int) string {
			return "SUBSCRIBE\nid:1\ndestination:/temp-queue/" + x(n-len("/temp-queue/")) + "\n\n\x00"
		})},
		{"LIKE with an underscore", 256, "256", selector(func(n int) string { return "a LIKE '%_" + x(n-1) + "%'" })},
		{"positions in XPath", 4, "4 times", selector(func(n int) string { return "XPATH '" + strings.Repeat("/a[last()]", n) + "'" })},
		{"SMTP recipients", 1000, "452", p.mail(func(n int) ([]string, string) {
			return strings.Split(series(n, "r%d@example.org"), ","), "Subject: a\r\n\r\nb\r\n"
		})},
		{"SMTP size", 16, "552", p.mail(func(n int) ([]string, string) {
			// Steps of 64 KiB leave room for what the hub adds.
			return []string{"r@example.org"}, "Subject: a\r\n\r\n" + strings.Repeat(x(62)+"\r\n", n<<10-512)
		})},
		{"CC and BCC", 1000, "1000", p.publish(func(n int) amqp.Publishing {
			keys := make([]any, n)
			for i := range keys {
				keys[i] = fmt.Sprint("key", i)
			}
			return amqp.Publishing{Headers: amqp.Table{"CC": keys[:500], "BCC": keys[500:]}}
		})},
	}
}

func (p probe) nativeLimits() []limit {
	return []limit{
		{"native body", 1 << 20, "1048576", p.native(func(t *testing.T, c *native.Client, n int) error {
			return c.Send(t.Context(), "/topic/a", native.Text(x(n)))
		})},
		{"headers and properties", 256, "262144", p.native(func(t *testing.T, c *native.Client, kib int) error {
			return c.Send(t.Context(), "/topic/a", &native.Message{CorrelationID: x(kib<<10 - 100)})
		})},
		{"selector", 64 << 10, "65536", p.native(func(t *testing.T, c *native.Client, n int) error {
			_, err := c.Subscribe(t.Context(), "/queue/idle", &native.SubscribeOptions{Selector: "a='" + x(n-4) + "'"})
			return err
		})},
		{"native subscriptions", 10_000, "10000", p.native(func(t *testing.T, c *native.Client, n int) error {
			return together(n, func(int) error {
				_, err := c.Subscribe(t.Context(), "/queue/idle", &native.SubscribeOptions{Prefetch: 1})
				return err
			})
		})},
		{"native transactions", 1000, "1000", p.native(func(t *testing.T, c *native.Client, n int) error {
			var last *native.Tx
			var err error
			for i := 0; i < n && err == nil; i++ {
				last, err = c.Begin(t.Context())
			}
			if err != nil {
				return err
			}
			return last.Commit(t.Context())
		})},
		{"id of a prepared transaction", 512, "512", p.native(func(t *testing.T, c *native.Client, n int) error {
			tx, err := c.Begin(t.Context())
			hubtest.Must(t, err)
			return tx.Prepare(t.Context(), x(n))
		})},
		{"key of a link", 255, "255", p.native(func(t *testing.T, c *native.Client, n int) error {
			return c.Send(t.Context(), "/queue/a", native.Text(""), native.Once("link0", x(n)))
		})},
		{"links", 1000, "1000", p.native(func(t *testing.T, c *native.Client, n int) error {
			return together(n, func(i int) error {
				return c.Send(t.Context(), "/queue/a", native.Text(""), native.Once(fmt.Sprint("link", i), "key"))
			})
		})},
	}
}

func (p probe) httpLimits() []limit {
	fetch := func(format string) attempt {
		return func(t *testing.T, n int) string {
			login(t, p.hub).send("/queue/fetched", "so that the fetch does not wait")
			_, answer := respond(t, p.hub, "guest", "POST /receivers?destination=fetched&name=one", "")
			return request(t, p.hub, "guest", "POST /receivers/"+receiverID.FindStringSubmatch(answer)[1]+"/fetch?"+fmt.Sprintf(format, n), "")
		}
	}
	get := func(format string) attempt {
		return p.rest(func(n int) (string, string) { return "GET " + fmt.Sprintf(format, n), "" })
	}
	return []limit{
		{"REST body", 1 << 20, "limits.max_message_size", p.rest(func(n int) (string, string) { return "POST /messages?destination=a", x(n) })},
		{"lease", 3600, "1h", p.rest(func(n int) (string, string) { return fmt.Sprintf("POST /receivers?destination=idle&lease=%ds", n), "" })},
		{"page of messages", 1000, "1000", p.rest(func(n int) (string, string) { return fmt.Sprint("GET /messages?destination=idle&limit=", n), "" })},
		// The HTTP server allows 4 KiB of grace, so this goes in steps of 8.
		{"HTTP headers", 8, "431", p.rest(func(n int) (string, string) {
			return "GET /messages?destination=idle&selector=a='" + x(n<<13-512) + "'", ""
		})},
		{"messages in a fetch", 1000, "1000", fetch("count=%d")},
		{"wait of a fetch", 300, "5m", fetch("wait=%ds")},
		{"receivers", 1000, "1000", p.accrue("crowd", func(int) (string, string) { return "POST /receivers?destination=idle&lease=1h", "" })},
		{"idle time of a cursor", 24 * 3600, "24h", get("/messages?destination=idle&idle=%ds")},
		{"page of a record", 1000, "1000", get("/records/audit/messages?destination=idle&limit=%d")},
		{"journeys", 100, "100", get("/journeys?limit=%d")},
		{"ids in a change", 10_000, "10000", p.rest(func(n int) (string, string) {
			return "POST /messages/delete", `{"destination": "idle", "dry_run": true, "ids": [` + series(n, `"1%d"`) + `]}`
		})},
		{"definition", 256 << 10, "256 KiB", p.rest(func(n int) (string, string) { return "PUT /queues/padded", "{}" + strings.Repeat(" ", n-2) })},
	}
}

func (p probe) stepLimits() []limit {
	return []limit{
		{"steps in a chain", 100, "100 steps", p.rest(func(n int) (string, string) {
			return "PUT /queues/chain", "steps: [" + series(n, `{filter: "a > %d"}`) + "]"
		})},
		{"destinations that pass a message on", 32, "more than 32", p.stomp(func(n int) string { return sendFrame(fmt.Sprint("/topic/hop", n), "") })},
		{"CSV columns", 16_384, "16384", p.stomp(func(n int) string { return sendFrame("/queue/csv", series(n, "c%d")+"\n"+series(n, "%d")+"\n") })},
	}
}

func (p probe) communityLimits() []limit {
	ask := func(name string, body func(n int) string) attempt {
		return func(t *testing.T, n int) string { return request(t, p.hub, "owner", "POST /community/"+name, body(n)) }
	}
	each := func(request, format string) attempt {
		return p.accrue("member", func(i int) (string, string) { return "POST /community/" + request, fmt.Sprintf(format, i) })
	}
	return []limit{
		{"channels of an owner", 3, "channels_each", each("create", `{"channel": "c%d"}`)},
		{"dedicated pairs", 2, "dedicated_each", each("dedicate", `{"channel": "c%d"}`)},
		{"alliances of a supervisor", 2, "alliances_each", each("ally", `{"alliance": "a%d"}`)},
		{"subjects from a member", 40, "subjects_each", each("add-subject", `{"subject": "s%d"}`)},
		{"subjects of a member", 32, "32", ask("update", func(n int) string { return `{"subjects": [` + series(n, `"s%d"`) + `]}` })},
		{"name of a channel", 64, "64", ask("create", func(n int) string { return `{"channel": "` + x(n) + `"}` })},
		{"name of a subject", 100, "100", ask("add-subject", func(n int) string { return `{"subject": "` + strings.Repeat("é", n) + `"}` })},
		{"description", 1000, "1000", ask("update", func(n int) string { return `{"description": "` + strings.Repeat("é", n) + `"}` })},
		{"password of a member", 72, "72", p.rest(func(n int) (string, string) {
			return "POST /community/register", fmt.Sprintf(`{"member": "m%d", "password": "%s"}`, n, x(n))
		})},
		{"steps of an owner", 10, "10", ask("configure", func(n int) string {
			return `{"channel": "` + x(64) + `", "settings": {"steps": [` + series(n, `{"filter": "a > %d"}`) + `]}}`
		})},
		{"request of a member", 512 << 10, "524288", func(t *testing.T, n int) string {
			const status = `{"request": "status"}`
			c := login(t, p.hub)
			c.subscribe("/temp-queue/replies", "")
			answer := c.ask("SEND\ndestination:/topic/sluice.administration\nreply-to:/temp-queue/replies\n\n" + status + strings.Repeat(" ", n-len(status)) + "\x00")
			if strings.Contains(answer, `"ok":true`) {
				return ""
			}
			return answer[strings.Index(answer, "\n\n")+1:]
		}},
	}
}

func TestTheDiskLimitRefusesUntilConsumersMakeRoom(t *testing.T) {
	t.Parallel()
	const size = 64 << 10
	hub := hubtest.Start(t, "limits: {disk: 8MiB}")
	confirmed, answer := login(t, hub).sendUntilRefused("/queue/a", 0, size)
	hubtest.Contains(t, answer, "ERROR", "limits.disk")
	drain(t, hub, "/queue/a", confirmed, size)
	awaitSend(t, hub, "/queue/b", numbered(0, size))
}
