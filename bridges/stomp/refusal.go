package stomp

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluicemq/sluice/bridges"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// A refusal is an ERROR frame.
type refusal struct{ text, receipt string }

func (r *refusal) Error() string { return "ERROR " + r.text }

// STOMP has no codes, but a text may start with Artemis's number, ActiveMQ's exception or RabbitMQ's condition.
var leadingCode = regexp.MustCompile(`^(AMQ\d{6}|(?:[a-z]+\.)+[A-Z]\w*Exception|ACCESS_REFUSED|NOT_FOUND|NOT_ALLOWED|PRECONDITION_FAILED|RESOURCE_LOCKED|INTERNAL_ERROR)\b`)

func refusalOf(f *wire.Frame) error {
	// ActiveMQ's body is a stack trace, whose first line names the exception.
	detail, _, _ := strings.Cut(strings.TrimSpace(string(f.Body)), "\n")
	// Artemis quotes the whole message here, and gives the cause in the body.
	summary, _, _ := strings.Cut(f.Get("message"), " CoreMessage[")
	code := cmp.Or(leadingCode.FindString(detail), leadingCode.FindString(summary), "ERROR")
	if !strings.Contains(detail, summary) {
		detail = strings.TrimSuffix(fmt.Sprintf("%.200s: %s", summary, detail), ": ")
	}
	return bridges.WithCode(&refusal{text: fmt.Sprintf("%.500s", detail), receipt: strings.Clone(f.Get("receipt-id"))}, code)
}

var (
	aboutTheDestination = regexp.MustCompile(`(?i)authori[sz]|access.refused|permission|denied|SecurityException|may not|not.found|does not exist|` +
		`(invalid|unknown|illegal|not a( valid)?) destination|inequivalent|not allowed to specify`)
	refusedExchange = regexp.MustCompile(`(?:access to|no) exchange '([^']*)'`)
)

// isOutage reports whether a refusal would meet any message of the flow.
func (l *producer) isOutage(r *refusal) bool {
	if bridges.IsOutage(r.text) || l.destination.Constant() && aboutTheDestination.MatchString(r.text) {
		return true
	}
	// The flow names the exchange, even if the message gives the key.
	exchange := refusedExchange.FindStringSubmatch(r.text)
	return exchange != nil && (exchange[1] == "amq.default" || exchange[1] == "amq.topic" || strings.HasPrefix(l.to.Destination, "/exchange/"+exchange[1]+"/"))
}
