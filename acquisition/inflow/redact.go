package inflow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/flow"
)

// redact returns a source's error in a form that is safe for the log and the status.
func (l *loop) redact(err error) error {
	err = l.secrets.RedactError(err)
	if summary, quotes := flow.AttachedSummary(err); quotes && l.Broker.Encrypts(l.VHost, l.To) {
		return fmt.Errorf("%s; %s", summary, flow.Withheld)
	}
	return err
}

// redactedDetail returns why an entry was dead-lettered, in a form that is safe for the log and the status.
func (s *store) redactedDetail(e *entry) string {
	if !slices.ContainsFunc(e.messages, s.session.Encrypts) {
		return e.detail
	}
	return fmt.Sprintf("%s is a dead letter with the reason %s, and its dead_detail says why; %s", s.secrets.Redact(cmp.Or(e.name, "an item")), e.deadReason, flow.Withheld)
}

// redactedStepDetail is redactedDetail for a message that a step dead-lettered. The broker passes no detail if the
// message is encrypted.
func (s *store) redactedStepDetail(e *entry, detail string) string {
	name := s.secrets.Redact(cmp.Or(e.name, "an item"))
	if detail == "" {
		return fmt.Sprintf("a step has made a dead letter of %s, and its dead_detail says why; %s", name, flow.Withheld)
	}
	return fmt.Sprintf("%s: %.1000s", name, s.secrets.Redact(detail))
}
