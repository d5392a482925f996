package archive_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/archive"
)

func TestALineOfJSONHasItsKeysInOrderAndItsTextsEscaped(t *testing.T) {
	m := &message.Message{
		Destination: message.Queue("jobs"), ID: `a"b\c`, CorrelationID: "<é>\n", Type: "\xff", Sender: "ann", BodyKind: message.TextBody,
		Priority: message.PriorityOf(7), Persistence: message.Transient, TTL: message.TTLOf(time.Minute), Body: []byte("{\t}"),
		Received: time.UnixMilli(1_800_000_000_120), Expires: time.UnixMilli(1 << 50),
		Properties: message.Properties{{Name: "n", Value: message.Bool(true)}},
	}
	want := `{"id":"9","destination":"/queue/jobs","message_id":"a\"b\\c","correlation_id":"<é>\n","sender":"ann","priority":7,"persistent":false,` +
		`"received":"2027-01-15T08:00:00.12Z","expires":1125899906842624,"ttl":"1m0s","base64":{"type":"/w=="},` +
		`"properties":{"n":true},"property_types":{"n":"bool"},"body_kind":"text","body":"{\t}"}` + "\n"
	if got := string(archive.AppendJSON(nil, archive.Entry{Message: m, ID: "9"})); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestExportingABinaryMessageMakesLittleGarbage(t *testing.T) {
	m := &message.Message{Destination: message.Queue("jobs"), Sender: "ann", Received: time.UnixMilli(1e12), Body: append(make([]byte, 1023), 0xff)}
	line := make([]byte, 0, 2048)
	if count := testing.AllocsPerRun(100, func() { archive.AppendJSON(line, archive.Entry{Message: m, ID: "9"}) }); count > 4 {
		t.Errorf("a message took %v allocations", count)
	}
}
