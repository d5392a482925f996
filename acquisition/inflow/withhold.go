package inflow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/flow"
)

// shown returns a source's error as the log and the status may have it.
func (l *loop) shown(err error) error {
	if summary, quotes := flow.GivenSummary(err); quotes && l.Broker.Encrypts(l.VHost, l.To) {
		return fmt.Errorf("%s; %s", summary, flow.Withheld)
	}
	return err
}

// shownDetail returns why an entry has become a dead letter, as the log and the status may have it.
func (s *store) shownDetail(e *entry) string {
	if !slices.ContainsFunc(e.messages, s.session.Encrypts) {
		return e.detail
	}
	return fmt.Sprintf("%s is a dead letter with the reason %s, and its dead_detail says why; %s", cmp.Or(e.name, "an item"), e.dead, flow.Withheld)
}
