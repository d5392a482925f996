package rabbitapi

import (
	"testing"

	"github.com/sluicemq/sluice/core/message"
)

// The keys are those that RabbitMQ 4.2.5 gives.
func TestABindingHasTheKeyThatRabbitMQGivesIt(t *testing.T) {
	for _, c := range []struct{ routingKey, arguments, want string }{
		{"", `{}`, "~"},
		{"~", `{}`, "%7E"},
		{"a b/~_-.*#é%+", `{}`, "a+b%2F%7E_-.%2A%23%C3%A9%25%2B"},
		{"k", `{"a":1}`, "k~Ajat_Q"},
		{"", `{"b":"x","a":1}`, "~TKGQ4A"},
		{"", `{"a":""}`, "~ZkKYww"},
		{"", `{"a":true}`, "~a2lJKQ"},
		{"", `{"a":-5}`, "~1laFvQ"},
		{"", `{"a":134217728}`, "~b_w2HQ"},
		{"", `{"a":-1099511627776}`, "~dCVosQ"},
		{"", `{"a":1.5}`, "~yo4NAg"},
		{"", `{"a":[]}`, "~jkxtaQ"},
		{"", `{"a":[1,"x"]}`, "~a2p-qw"},
		{"", `{"a":{"z":1,"b":2}}`, "~qJGlJQ"},
		{"", `{"x-match":"all","a-rather-long-header-name":"with a value of over twelve bytes"}`, "~4_9r2w"},
	} {
		arguments, err := decodeJSON[fieldTable]([]byte(c.arguments))
		got := propertiesKey(c.routingKey, message.Properties(arguments))
		if err != nil || got != c.want || !isPropertiesKey(got, c.routingKey, message.Properties(arguments)) {
			t.Errorf("%q with %s gives %q, want %q: %v", c.routingKey, c.arguments, got, c.want, err)
		}
		if isPropertiesKey(got, c.routingKey, message.Properties{{Name: "other"}}) {
			t.Errorf("%q passes for a binding with other arguments", got)
		}
	}
}
