package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

const (
	leadInterval = 20 * time.Millisecond
	// passTime bounds a request that this node's own server answers, if any does.
	passTime = 500 * time.Millisecond

	// A leader that is cut off can write nothing, but Raft tells it so only after 10 to
	// 20 s, and fencing does not hold back a flow's far end. So it goes by when a majority
	// last answered it: flows stop before the others can have elected a successor, which
	// takes 4 s at the least, and clients are sent away a little later.
	pauseAfter  = 3500 * time.Millisecond
	giveUpAfter = 6 * time.Second

	// touchInterval is how often an empty write tests the journal. It finds what heartbeats cannot, such as
	// replicas that answer and do not store. Each stays in an idle journal, so they are few.
	touchInterval = 30 * time.Second
)

var (
	errDeposed    = errors.New("another node leads the journal, or will")
	errNoMajority = errors.New("a majority of the replicas does not answer")
)

// A leadership lasts from when this node is seen to lead a journal until it has let go.
type leadership struct {
	vhost string
	ctx   context.Context // ends it at once, and fails the journal
	end   context.CancelCauseFunc
	leave chan string // ends it in good order, in favour of that node or any
	over  chan struct{}
	// movedFrom is set if an operator has asked for it, as in a claim.
	movedFrom string

	// Guarded by Node.mu.
	serving bool
	since   time.Time
	fence   uint64
	contact time.Time // when a majority last answered
}

func (t *leadership) requestHandOver(successor string) {
	select {
	case t.leave <- successor:
	default:
	}
}

// majoritySilence returns how long ago enough followers had last answered their leader.
func majoritySilence(j replica.Journal) time.Duration {
	silences := []time.Duration{0}
	for _, f := range j.Followers {
		if f.Votes {
			silences = append(silences, f.Silent)
		}
	}
	slices.Sort(silences)
	return silences[len(silences)/2]
}

// trackLeaders starts and ends leaderships as Raft moves the leaders.
func (n *Node) trackLeaders() {
	n.mu.Lock()
	journals := n.state.Journals
	n.mu.Unlock()
	for vhost, j := range journals {
		leads := n.replica.Leads(vhost)
		n.mu.Lock()
		switch t := n.leaderships[vhost]; {
		case t == nil && leads && !j.Loading && n.mustActOn(vhost):
			t = &leadership{vhost: vhost, leave: make(chan string, 1), over: make(chan struct{}), contact: time.Now(), movedFrom: n.takePendingMove(vhost)}
			t.ctx, t.end = context.WithCancelCause(n.running)
			n.leaderships[vhost] = t
			n.workers.Go(func() { n.lead(t, j.Home) })
		case t == nil:
		case !leads:
			t.end(errDeposed)
		case time.Since(t.contact) > giveUpAfter:
			t.end(errNoMajority)
		}
		n.mu.Unlock()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for vhost, t := range n.leaderships {
		if _, kept := n.state.Journals[vhost]; !kept {
			t.end(errDeposed)
		}
	}
}

// mustActOn reports whether this node, given the lead, can serve a virtual host with the right settings,
// or has to pass it on. The default one brings the definitions with it; any other waits for them.
func (n *Node) mustActOn(vhost string) bool {
	_, named := n.plannedVHosts()[vhost]
	return named || n.refusesLead(vhost)
}

// Log opens the journal of a virtual host for Hub.Open.
func (n *Node) Log(vhost string) (journal.Log, error) {
	n.mu.Lock()
	t, known := n.leaderships[vhost], uint64(0)
	for _, r := range n.reports {
		if r.live() {
			known = max(known, r.Holds[vhost])
		}
	}
	n.mu.Unlock()
	if t == nil {
		return nil, errDeposed
	}
	log, err := n.replica.Log(t.ctx, vhost, known)
	if err != nil {
		return nil, err
	}
	_, last, _ := log.Bounds() // its next use fails too
	n.mu.Lock()
	defer n.mu.Unlock()
	t.fence = last + 1
	return log, nil
}

// lead serves a virtual host for as long as a leadership lasts. home is the node that should be the first to serve a new journal.
func (n *Node) lead(t *leadership, home string) {
	defer func() {
		t.end(errDeposed)
		n.update(func() { delete(n.leaderships, t.vhost) })
		close(t.over)
	}()
	log, began := n.log.With("vhost", t.vhost), time.Now()
	n.interruptIndexing(t.vhost)
	passed := n.passToPreferred(t, home)
	if passed {
		return
	}
	if err := n.open(t); err != nil {
		if t.ctx.Err() == nil && !n.mustPass(t) {
			log.Error("cannot take the virtual host over; leaving it to another node", "error", err)
			n.checkForMissingStart(t.vhost)
			// The others may fail in the same way, and should not pass it round at full speed.
			clock.Sleep(t.ctx, time.Second)
			n.stepDown(t, "")
		}
		return
	}
	n.update(func() { t.serving, t.since = true, time.Now() })
	log.Info("serving the virtual host", "took", time.Since(began).Round(time.Millisecond))
	successor, asked := n.serve(t)
	if asked {
		n.hub.RunFlows(t.vhost, false) // first, so that what they have in hand is recorded
	}
	cause := context.Cause(t.ctx)
	n.update(func() { t.serving = false })
	n.hub.Release(t.vhost)
	n.hub.RunFlows(t.vhost, false)
	if asked {
		log.Info("handing the virtual host over")
		n.stepDown(t, successor)
	} else if cause != nil {
		log.Warn("no longer serving the virtual host", "cause", cause)
	}
}

// checkForMissingStart follows a replay that has failed. The cause is taken to be the loss of this replica's oldest
// records if another that is as far on still has them, since all replicas purge at the same place in the log.
func (n *Node) checkForMissingStart(vhost string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	own := n.state.Journals[vhost]
	for _, r := range n.reports {
		if first := r.Copies[vhost].First; r.live() && first > 0 && first < own.First && r.Holds[vhost] >= own.Last {
			n.replica.ReportMissingStart(vhost, own.First)
			return
		}
	}
}

func (n *Node) mustPass(t *leadership) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refusesLead(t.vhost)
}

// passToPreferred hands the lead to a node that should have it, before any client is disturbed.
func (n *Node) passToPreferred(t *leadership, home string) bool {
	n.awaitSuccessor(t)
	if n.mustPass(t) {
		n.stepDown(t, "")
		clock.Sleep(n.running, 10*leadInterval)
		return true
	}
	n.mu.Lock()
	home = cmp.Or(n.plannedVHosts()[t.vhost], home)
	node, up := n.view.nodes[home]
	// Not every time, since that node may be unable to lead.
	shouldPass := up && !node.draining && !node.outdated && home != n.Name() && time.Since(n.lastTransfer[t.vhost]) > settleTime
	if shouldPass {
		n.lastTransfer[t.vhost] = time.Now()
	}
	n.mu.Unlock()
	ctx, cancel := context.WithTimeout(t.ctx, passTime)
	defer cancel()
	return shouldPass && n.replica.PassLead(ctx, t.vhost, home) == nil || t.ctx.Err() != nil
}

// open has the hub replay the virtual host. It retries for a second, since a new leader takes appends a little after it leads.
func (n *Node) open(t *leadership) error {
	for began := (time.Time{}); ; {
		// The hub asks the default virtual host for the definitions first, and that may be moving too.
		n.until(t.ctx, func() bool {
			return t.vhost == naming.DefaultHost || n.view.servers[naming.DefaultHost] != "" || n.refusesLead(t.vhost)
		})
		if began.IsZero() {
			began = time.Now()
		}
		err := n.hub.Open(t.vhost)
		if errors.Is(err, journal.ErrIndexLost) {
			err = n.hub.Open(t.vhost) // the checkpoint has gone, so this replays everything
		}
		if err == nil || time.Since(began) > time.Second || n.mustPass(t) || !clock.Sleep(t.ctx, leadInterval) {
			return err
		}
	}
}

// serve returns when the leadership should end, and whether that was asked for.
func (n *Node) serve(t *leadership) (successor string, asked bool) {
	check, touch := time.NewTicker(100*time.Millisecond), time.NewTicker(touchInterval)
	defer check.Stop()
	defer touch.Stop()
	for flowing := false; n.hub.Serves(t.vhost); {
		n.mu.Lock()
		inContact := time.Since(t.contact) < pauseAfter
		outdated := n.outdated() != nil && n.refusesLead(t.vhost)
		n.mu.Unlock()
		if outdated {
			return "", true
		}
		if flowing != inContact {
			flowing = inContact
			n.hub.RunFlows(t.vhost, flowing)
		}
		select {
		case <-t.ctx.Done():
			return "", false
		case successor := <-t.leave:
			return successor, true
		case <-touch.C:
			n.workers.Go(func() { _ = n.hub.Touch(t.vhost) }) // a failure ends the virtual host
		case <-check.C:
		}
	}
	return "", false
}

// stepDown passes the lead to a successor, or to the follower that is best placed.
func (n *Node) stepDown(t *leadership, successor string) {
	n.mu.Lock()
	if successor == "" {
		successor = n.successor(t.vhost)
	}
	// A request to pass the lead goes to whichever node has it. Raft may be blocked here, and unaware that another does.
	if server := n.view.servers[t.vhost]; n.stalled || server != "" && server != n.Name() {
		successor = ""
	}
	n.mu.Unlock()
	ctx, cancel := context.WithTimeout(t.ctx, passTime)
	defer cancel()
	if successor == "" || n.replica.PassLead(ctx, t.vhost, successor) != nil {
		n.replica.StepDown(t.vhost)
	}
}

// successor returns the follower that should serve a virtual host next, or nothing.
func (n *Node) successor(vhost string) (best string) {
	load := n.load()
	for _, node := range n.candidates(vhost) {
		if node == n.plannedVHosts()[vhost] {
			return node
		} else if best == "" || load[node] < load[best] {
			best = node
		}
	}
	n.lastSuccessor[vhost] = best
	return best
}

// candidates returns the followers of a journal led here that could serve it now.
func (n *Node) candidates(vhost string) (nodes []string) {
	for _, f := range n.state.Journals[vhost].Followers {
		if s := n.view.nodes[f.Node]; s.planned && !s.draining && !s.outdated && f.Current && f.Silent < pauseAfter && n.reports[f.Node].Copies[vhost].Condition == "" {
			nodes = append(nodes, f.Node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// load counts the virtual hosts that each node serves, or has been handed by this one.
func (n *Node) load() map[string]int {
	load := map[string]int{}
	for vhost := range n.plannedVHosts() {
		if node := n.view.servers[vhost]; node != "" {
			load[node]++
		} else {
			load[n.lastSuccessor[vhost]]++
		}
	}
	return load
}
