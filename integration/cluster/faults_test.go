//go:build interop

package cluster

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

var (
	seed       = flag.Uint64("seed", 1, "fixes the faults, their victims and their lengths")
	faultCount = flag.Int("faults", len(faults), "how many faults to inject")
	onlyFault  = flag.String("fault", "", "inject only the fault of this `name`")
)

// A fault harms the cluster, and returns the nodes that must go on serving and
// those that run without a majority. Undoing it is the same for all.
type fault struct {
	name   string
	inject func(r *run, victim *hubtest.Node) (serving, cutOff []*hubtest.Node)
}

type nodes = []*hubtest.Node

var faults = []fault{
	{"kill", func(r *run, victim *hubtest.Node) (_, _ nodes) {
		victim.Kill()
		return r.Others(victim), nil
	}},
	{"kill-majority", func(r *run, victim *hubtest.Node) (_, _ nodes) {
		others := r.Others(victim)
		if r.random.IntN(2) == 0 {
			others = append(others, victim)
		}
		for _, n := range others {
			n.Kill()
		}
		return nil, r.Running()
	}},
	{"freeze", func(r *run, victim *hubtest.Node) (_, _ nodes) {
		victim.Freeze()
		r.frozen = victim
		return r.Others(victim), nil
	}},
	{"isolate", func(r *run, victim *hubtest.Node) (_, _ nodes) {
		for _, n := range r.Others(victim) {
			r.cut(victim, n)
		}
		return r.Others(victim), nodes{victim}
	}},
	{"one-way", func(r *run, victim *hubtest.Node) (_, _ nodes) {
		deaf := r.random.IntN(2) == 0
		for _, n := range r.Others(victim) {
			if deaf {
				r.drop(n, victim)
			} else {
				r.drop(victim, n)
			}
		}
		return r.Others(victim), nodes{victim}
	}},
	// Every node still has a majority, but two of them cannot pass clients to each other.
	{"cut-link", func(r *run, victim *hubtest.Node) (_, _ nodes) {
		r.cut(victim, r.Others(victim)[r.random.IntN(2)])
		return nil, nil
	}},
	{"split-all", func(r *run, _ *hubtest.Node) (_, _ nodes) {
		for i, n := range r.Nodes {
			r.cut(n, r.Nodes[(i+1)%len(r.Nodes)])
		}
		return nil, r.Nodes
	}},
	// The node is back at once, in time to vote on who succeeds it.
	{"wipe", func(r *run, victim *hubtest.Node) (_, _ nodes) {
		victim.Wipe()
		victim.Launch()
		return r.Others(victim), nil
	}},
	{"rolling-restart", func(r *run, _ *hubtest.Node) (_, _ nodes) {
		for _, i := range r.random.Perm(len(r.Nodes)) {
			r.Nodes[i].Restart()
		}
		return r.Nodes, nil
	}},
}

// A run is one cluster under load and faults.
type run struct {
	*hubtest.Cluster
	*network
	t      *testing.T
	load   *load
	random *rand.Rand
	frozen *hubtest.Node
}

func TestFaults(t *testing.T) {
	t.Parallel()
	if !inOwnNamespaces(t) {
		return
	}
	deck := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return *onlyFault != "" && f.name != *onlyFault })
	if len(deck) == 0 {
		t.Fatalf("no fault is called %q", *onlyFault)
	}
	r := &run{t: t, random: rand.New(rand.NewPCG(*seed, 0))}
	r.network, r.Cluster = newNetwork(t, 3, laneConfig)
	r.Start()
	r.load = startLoad(t, r.Nodes)
	r.mend()

	start, counts := time.Now(), map[string]int{}
	for i := range *faultCount {
		if i%len(deck) == 0 {
			r.random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		f := deck[i%len(deck)]
		// After one of each kind, a third of the faults end while the cluster still reacts.
		r.suffer(i+1, f, r.random.IntN(3) == 0 && i >= len(deck))
		counts[f.name]++
	}
	totals := r.load.finish(r.Nodes[0])
	t.Logf("seed %d: %d faults in %s and no violation; %v; %+v", *seed, *faultCount, time.Since(start).Round(time.Second), counts, totals)
}

func (r *run) suffer(number int, f fault, brief bool) {
	// Two victims in three lead a virtual host.
	victim, role := r.Nodes[r.random.IntN(len(r.Nodes))], "any node"
	if choice := r.random.IntN(3); choice < 2 {
		vhost := []string{"/", "second"}[choice]
		victim, role = leaderOf(r.t, r.Cluster, vhost), "the leader of "+vhost
	}
	length := time.Duration(r.random.IntN(1000)) * time.Millisecond
	start := time.Now()
	r.t.Logf("%s fault %d: %s, on %s (%s)", start.Format("15:04:05.000"), number, f.name, victim.Name, role)

	serving, cutOff := f.inject(r, victim)
	for _, n := range cutOff {
		r.load.cutOff(n.Name)
	}
	outcome := ""
	switch {
	case brief:
		time.Sleep(6 * length)
	case len(serving)+len(cutOff) == 0:
		time.Sleep(5*time.Second + 6*length) // for an election, if there is to be one
	default:
		r.load.awaitService(serving...)
		if len(serving) > 0 {
			outcome = fmt.Sprintf("served again after %.1f s, ", time.Since(start).Seconds())
		}
		for _, n := range cutOff {
			n.Await("node "+n.Name+" to say that it is not ready", func() bool { return !n.Ready() })
		}
		time.Sleep(length)
		for _, n := range cutOff {
			if n.Ready() {
				r.t.Fatalf("node %s is ready again without a majority", n.Name)
			}
		}
	}
	ended := time.Now()
	r.mend()
	r.t.Logf("    %sended after %.1f s, whole %.1f s later", outcome, ended.Sub(start).Seconds(), time.Since(ended).Seconds())
}

// mend undoes any fault, and waits until the cluster could bear the loss of a disk.
func (r *run) mend() {
	r.load.healing()
	r.heal()
	if r.frozen != nil {
		r.frozen.Thaw()
		r.frozen = nil
	}
	for _, n := range r.Nodes {
		if !n.Running() && n.Wait() != -1 {
			r.t.Fatalf("node %s exited by itself", n.Name)
		}
	}
	r.Start()
	r.load.awaitService(r.Nodes...)
	awaitWhole(r.t, r.Nodes[0], len(r.Nodes))
}
