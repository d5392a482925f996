//go:build interop

package cluster

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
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

// silentServer never answers, and counts the requests that are open.
func silentServer(t *testing.T) (url string, open *atomic.Int32) {
	open = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		open.Add(1)
		defer open.Add(-1)
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has gone
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	return server.URL, open
}

func TestANodeWithoutAMajorityStopsItsFlowsDuringAChangeOfDefinitions(t *testing.T) {
	t.Parallel()
	source, polls := silentServer(t)
	sink, writes := silentServer(t)
	rates := fmt.Sprintf("rates: {node: a, from: {url: %q, timeout: 1h}, to: /queue/rates}", source)
	hook := fmt.Sprintf("hook: {from: /queue/hook, to: {url: %q, timeout: 1h}}", sink)
	c := newCluster(t, 3, "flows: {"+rates+", "+hook+"}")
	c.Start()
	a := c.Node("a")
	awaitWhole(t, a, 3)
	a.Await("the source to poll", func() bool { return polls.Load() == 1 })
	insist(t, a, "send", "hook", "x")
	a.Await("the sink to write", func() bool { return writes.Load() == 1 })

	// The change lets its new user in, and then waits for the removed flow to finish its write.
	c.Configure("users: {new: {password: new, admin: true}}\nflows: {" + rates + "}")
	a.Signal(syscall.SIGHUP)
	a.Await("the change to begin", func() bool {
		status := a.Command("status")
		status.Env = append(status.Env, "SLUICE_USER=new", "SLUICE_PASSWORD=new")
		return hubtest.Run(t, status).Code == 0
	})
	for _, n := range c.Others(a) {
		n.Freeze()
	}
	a.Await("the source to stop", func() bool { return polls.Load() == 0 })
	if writes.Load() != 1 {
		t.Error("the change did not last until then")
	}
}
