package policy

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/message"
)

// table reads KEY=VALUE pairs, and puts prefix before each key.
func table(prefix, text string) (p message.Properties) {
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			p.Set(prefix+key, message.Int(n))
		} else {
			p.Set(prefix+key, message.String(value))
		}
	}
	return p
}

func TestPoliciesAndArgumentsResolveAsInRabbitMQ(t *testing.T) {
	const quorum = "queue-type=quorum "
	for _, c := range []struct{ own, high, low, operator, want string }{
		{"", "max-length=5", "message-ttl=9", "", "max-length=5"},
		{"max-length=3 message-ttl=9", "max-length=5 message-ttl=7", "", "max-length=4", "max-length=3 message-ttl=7"},
		{"", "max-length=5", "", "max-length=4 expires=1", "expires=1 max-length=4"},
		{"overflow=drop-head", "overflow=reject-publish", "", "", "overflow=drop-head"},
		{quorum + "overflow=drop-head", "overflow=reject-publish", "", "", quorum + "overflow=reject-publish"},
		{quorum + "overflow=reject-publish", "overflow=reject-publish-dlx", "", "", quorum + "overflow=drop-head"},
		{"", "overflow=reject-publish", "", "overflow=drop-head", "overflow=drop-head"},
		{"dead-letter-exchange=a", "dead-letter-exchange=b dead-letter-routing-key=k", "", "", "dead-letter-exchange=a dead-letter-routing-key=k"},
		{"", "dead-letter-routing-key=k", "", "", ""},
		{quorum + "delivery-limit=-1", "delivery-limit=50", "", "delivery-limit=-1", quorum + "delivery-limit=50"},
		{"", "delivery-limit=2 max-length=5", "message-ttl=9", "", "message-ttl=9"},
		{quorum, "queue-mode=lazy max-length=5", "message-ttl=9", "", quorum + "message-ttl=9"},
	} {
		set := NewSet(map[string]Policy{
			"high":  {Pattern: "rder", Priority: 2, Definition: table("", c.high)},
			"low":   {Pattern: "^orders$", ApplyTo: "queues", Definition: table("", c.low)},
			"other": {Pattern: "^other", Priority: 3, Definition: table("", "max-length=1")},
			"not":   {Pattern: "", ApplyTo: "exchanges", Priority: 3, Definition: table("", "max-length=1")},
		}, map[string]Policy{"cap": {Definition: table("", c.operator)}})
		own := table("x-", c.own)
		if got := set.QueueArguments("orders", own); !slices.Equal(got, table("x-", c.want)) || !slices.Equal(own, table("x-", c.own)) {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
