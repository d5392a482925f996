//go:build interop

package cluster

import (
	"regexp"
	"testing"
)

func TestAnOperatorsStopAndStartOutlastAFailover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, `
flows:
  halted: {from: {url: "metrics:"}, to: /topic/figures}
  woken: {from: {url: "metrics:"}, to: /topic/figures, stopped: true}
`)
	c.Start()
	awaitWhole(t, c.Nodes[0], 3)
	first := leaderOf(t, c, "/")
	other := c.Others(first)[0]
	insist(t, other, "flow", "stop", "halted")
	insist(t, other, "flow", "start", "woken")
	first.Kill()

	second := leaderOf(t, c, "/")
	second.Await("the started flow to run", func() bool { return regexp.MustCompile(`woken +running`).MatchString(insist(t, second, "status")) })
	if status := insist(t, second, "status"); !regexp.MustCompile(`halted +stopped`).MatchString(status) {
		t.Errorf("the status is\n%s", status)
	}
}
