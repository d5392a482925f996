package cluster

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestANodeThatCannotFetchDefinitionsStopsServing(t *testing.T) {
	n := &Node{
		running: t.Context(),
		plan:    Plan{VHosts: map[string]string{"/": "", "shop": ""}, Revision: 1},
		reports: map[string]*report{"b": {Revision: 3, heard: time.Now().Add(time.Hour)}},
	}
	n.noteLag()
	if n.refusesLead("shop") {
		t.Error("it is given no time to fetch them")
	}
	n.lag.since = n.lag.since.Add(-2 * lagLimit)
	n.noteLag()
	if !n.refusesLead("shop") || !errors.Is(n.Ready(), errLagging) {
		t.Errorf("it serves on, and readiness is %v", n.Ready())
	}
	if n.refusesLead("/") {
		t.Error("it shuns the virtual host that has the definitions")
	}
	n.plan.Revision++
	n.noteLag()
	if n.refusesLead("shop") {
		t.Error("a node that makes progress stops serving")
	}
}

func TestTheCauseOfARejectionNeedsALogin(t *testing.T) {
	n := &Node{running: t.Context(), rejection: errors.New("queues.payroll")}
	if !n.refusesLead("/") || !errors.Is(n.Ready(), errRejected) || !strings.Contains(n.problemDetail(), "payroll") {
		t.Errorf("readiness is %v, explained as %q", n.Ready(), n.problemDetail())
	}
}
