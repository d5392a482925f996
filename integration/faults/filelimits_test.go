//go:build interop

package faults

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestEachLimitOnAFileIsReachedAndThenRefused(t *testing.T) {
	t.Parallel()
	hub := hubtest.New(t, "")
	// run gives a command its input as the file "input", and on standard input.
	run := func(input func(n int) string, args ...string) attempt {
		return func(t *testing.T, n int) string {
			text, cmd := input(n), hub.Command(args...)
			hubtest.WriteFile(t, filepath.Join(hub.Dir, "input"), text)
			cmd.Stdin = strings.NewReader(text)
			if result := hubtest.Run(t, cmd); result.Code != 0 {
				return result.Stderr + result.Stdout
			}
			return ""
		}
	}
	check := func(config func(n int) string) attempt { return run(config, "check", "input") }
	figure := func(format string) attempt { return check(func(n int) string { return fmt.Sprintf(format, n) }) }
	named := func(name, step string, input func(n int) string) attempt {
		hubtest.WriteFile(t, filepath.Join(hub.Dir, name), "queues: {a: {steps: ["+step+"]}}")
		return run(input, "check", name)
	}
	padded := func(n int) string { return "{}" + strings.Repeat(" ", n-2) }
	depth := func(try attempt) attempt { return only("deep", try) } // no valid file nests so far
	hubtest.WriteFile(t, hub.ConfigFile(), `
flows:
  plain: {from: /queue/a, to: 'file:out'}
  mail:
    from: /queue/b
    to: {url: 'smtp://127.0.0.1', sender: a@example.org, recipients: [b@example.org], text: hello, attachments_from: '{{json.files}}'}
  json: {from: /queue/c, to: {url: 'http://127.0.0.1/{{json.id}}', body: hello}}
`)
	nested := func(open, end string) func(n int) string {
		return func(n int) string { return strings.Repeat(open, n) + strings.Repeat(end, n) }
	}
	reach(t, []limit{
		{"configuration", 4 << 20, "4 MiB", check(func(n int) string { return "{}\n#" + x(n-4) })},
		{"depth of a configuration", 64, "64", depth(check(nested("[", "]")))},
		{"name of a flow", 200, "200", check(func(n int) string { return "flows: {" + x(n) + ": {from: /queue/a, to: 'file:out'}}" })},
		{"concurrency", 256, "256", figure("flows: {a: {from: /queue/a, concurrency: %d, to: 'http://127.0.0.1/'}}")},
		{"processes", 256, "256", figure("queues: {a: {steps: [exec: {command: [cat], processes: %d}]}}")},
		{"members", 30_000, "30000", figure("community: {limits: {members: %d}}")},
		{"choose_by", 256, "256", check(func(n int) string {
			return "connections: {" + series(n, "c%d: 'amqp://127.0.0.1/'") + "}\n" +
				"flows: {a: {from: /queue/a, to: {connection: [" + series(n, "c%d") + "], choose_by: site, queue: a}}}"
		})},
		{"peers", 15, "15", check(func(n int) string {
			return "cluster: {node: a, listen: '127.0.0.1:1700', secret: " + hubtest.ClusterSecret + ", peers: [" + series(n, "'127.0.0.1:170%d'") + "]}"
		})},
		{"template", 1 << 20, "1048576", check(func(n int) string { return "queues: {a: {steps: [transform: {template: " + x(n) + "}]}}" })},
		{"schema", 16 << 20, "16 MiB", named("schema.yaml", "validate: {json_schema: input}", padded)},
		{"file to migrate", 32 << 20, "32 MiB", run(func(n int) string {
			const export = `{"queues": [{"name": "a", "vhost": "/", "durable": true}]}`
			return export + strings.Repeat(" ", n-len(export))
		}, "migrate", "rabbitmq", "input")},
		{"sample to preview", 128 << 20, "128 MiB", run(x, "preview", "plain")},
		{"body read as JSON", 64 << 20, "67108864", run(func(n int) string { return `{"id": 1}` + strings.Repeat(" ", n-9) }, "preview", "json")},
		{"attachments", 1000, "1000 attachments", run(func(n int) string {
			return `{"files": [` + series(n, `{"name": "%d.txt", "type": "text/plain", "data": "eA=="}`) + "]}"
		}, "preview", "mail")},
		{"depth of JSON to migrate", 32, "32", depth(run(func(n int) string { return `{"queues":` + nested("[", "]")(n-1) + "}" }, "migrate", "rabbitmq", "input"))},
		{"depth of XML to migrate", 32, "32", depth(run(nested("<a>", "</a>"), "migrate", "joram", "input"))},
	})
}
