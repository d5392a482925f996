package replica

import (
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/peer"
)

func startCluster(t *testing.T, names ...string) map[string]*Replica {
	log := slog.New(slog.DiscardHandler)
	var (
		ports []*peer.Port
		peers []string
	)
	for range names {
		port, err := peer.Listen("127.0.0.1:0", "secret", log)
		must(t, err)
		t.Cleanup(func() { _ = port.Close() })
		ports, peers = append(ports, port), append(peers, port.Addr().String())
	}
	nodes := map[string]*Replica{}
	for i, name := range names {
		r, err := Open(t.TempDir(), Membership{
			Node: name, Advertise: peers[i], Peers: peers, TLS: ports[i].TLS(), Listening: ports[i].PassRoutesTo, Hear: func([]byte) {},
		}, log)
		must(t, err)
		t.Cleanup(func() { _ = r.Close() })
		must(t, r.Start())
		nodes[name] = r
	}
	return nodes
}

func (r *Replica) awaitSurvey(t *testing.T, what string, met func(Survey) bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if s, err := r.Survey(); err == nil && met(s) {
			return
		}
	}
	t.Fatalf("node %s never saw %s", r.membership.Node, what)
}

func TestACoordinatorStepsDownBeforeItIsRemovedAndThenKnows(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, "a", "b", "c")
	// Raft's size starts at three, before any node has been added.
	var coordinator string
	nodes["a"].awaitSurvey(t, "a whole cluster", func(s Survey) bool {
		if coordinator = s.Coordinator; coordinator == "" {
			return false
		}
		own, err := nodes[coordinator].Survey()
		return err == nil && len(own.Members) == 3
	})
	asked := nodes["a"]
	if coordinator == "a" {
		asked = nodes["b"]
	}
	must(t, asked.Remove(t.Context(), coordinator))
	if s, _ := asked.Survey(); s.Coordinator == coordinator || s.Coordinator == "" {
		t.Errorf("node %s has removed itself: the coordinator is %q", coordinator, s.Coordinator)
	}
	nodes[coordinator].awaitSurvey(t, "its removal", func(s Survey) bool { return s.Removed })
	asked.awaitSurvey(t, "a cluster of two", func(s Survey) bool { return s.Size == 2 })
}
