package replica

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/internal/clock"
)

const (
	watchInterval = 100 * time.Millisecond
	// stallTime is how long a poll may wait for the disk before the node says so. An election may follow it.
	stallTime = 4 * time.Second

	// Some states are wrong only if they last. That is counted in polls, so that a process which
	// was suspended does not misjudge.
	fewPolls  = 5
	manyPolls = 50
)

// A watcher asks one run of the server for its state, finds what has gone wrong, and keeps the marks.
// A write that fails gets no reply: the server ends the Raft group, or lets it stand idle, and goes on.
type watcher struct {
	*Replica
	m         *member
	saved     map[string]mark
	seen      map[string]bool // the streams whose groups have run
	pollsWith map[symptom]int
	gapSeen   map[string]uint64 // how far the log was committed when a gap first showed
}

type symptom struct{ what, stream string }

// countPolls counts the polls in a row at which a symptom has shown.
func (w *watcher) countPolls(s symptom, shows bool) int {
	if !shows {
		delete(w.pollsWith, s)
		return 0
	}
	w.pollsWith[s]++
	return w.pollsWith[s]
}

func (r *Replica) watch(m *member) {
	w := &watcher{Replica: r, m: m, saved: r.health.allMarks(), seen: map[string]bool{}, pollsWith: map[symptom]int{}, gapSeen: map[string]uint64{}}
	for more := true; more; {
		more = clock.Sleep(m.watching, watchInterval) // and once more for the stop
		m.pollBegan.Store(int64(time.Since(r.opened)))
		if err := errors.Join(w.poll(), w.save()); err != nil {
			m.setFault(err)
		}
		m.pollBegan.Store(0)
	}
}

// Stalled reports whether the disk, or the server, has not answered for some seconds.
func (r *Replica) Stalled() bool {
	began := time.Duration(r.current.Load().pollBegan.Load())
	return began != 0 && time.Since(r.opened)-began > stallTime
}

func (w *watcher) save() error {
	now := w.health.allMarks()
	if maps.Equal(now, w.saved) {
		return nil
	}
	err := marks{Of: now}.save(w.Replicas())
	if err == nil {
		w.saved = now
	} else if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return nil // older marks are still true
	}
	return err
}

func (m *member) groups(account string) map[string]server.RaftzGroup {
	if status := m.server.Raftz(&server.RaftzOptions{AccountFilter: account}); status != nil {
		return (*status)[account]
	}
	return nil
}

// isRunning reports whether a Raft group exists and the server has not ended it.
func isRunning(g server.RaftzGroup) bool {
	return g.ID != "" && g.State != server.Closed.String() && g.WALError == nil && !g.Observer
}

func (w *watcher) poll() error {
	if w.m.failure() != nil {
		return nil
	}
	meta, groups := w.m.groups(server.DEFAULT_SYSTEM_ACCOUNT)[metaGroup], w.m.groups(account)
	info, streams, err := w.m.streams()
	switch {
	case err != nil:
		return err
	case info.Disabled:
		return w.checkDisabled()
	case !isRunning(meta):
		return w.m.withCause("the Raft log of the cluster's members has stopped", meta.WALError)
	}
	err = w.note(metaGroup, mark{Group: metaGroup}, meta)
	running, ended := map[string]bool{}, map[string]error{}
	for _, s := range streams {
		if s.Cluster == nil {
			continue
		}
		group := groups[s.Cluster.RaftGroup]
		if !isRunning(group) {
			ended[s.Name] = group.WALError
			continue
		}
		running[s.Name], w.seen[s.Name] = true, true
		vhost, _ := strconv.Unquote(s.Config.Metadata[vhostKey])
		err = errors.Join(err, w.note(s.Name, mark{VHost: vhost, Group: s.Cluster.RaftGroup, Start: s.Config.FirstSeq, Last: s.State.LastSeq}, group))
		w.checkGap(s, group)
	}
	for stream, m := range w.health.allMarks() {
		if stream == metaGroup {
			continue
		}
		missing := w.pollMissing(stream, running[stream])
		if missing {
			err = errors.Join(err, w.m.withCause(fmt.Sprintf("the replica of virtual host %q has stopped", m.VHost), ended[stream]))
		}
	}
	return err
}

// wasRemoved reports whether JetStream is off because the node was removed. A node that is removed deletes its meta group, and one whose disk is full does not.
func (r *Replica) wasRemoved() bool {
	kept, err := disk.Exists(groupFiles(r.Replicas(), metaGroup).dir)
	return !kept && err == nil
}

func (w *watcher) checkDisabled() error {
	// A meta leader takes two seconds to leave.
	limit := manyPolls / 2
	if w.checkRoom() != nil {
		limit = 1
	}
	polls := w.countPolls(symptom{what: "disabled"}, !w.wasRemoved())
	if polls < limit {
		return nil
	}
	return w.m.withCause("JetStream has turned itself off", nil)
}

// pollMissing counts one poll of a replica, and reports whether it should run and has not for too many.
// It forgets one that has gone to another node.
func (w *watcher) pollMissing(stream string, running bool) bool {
	// Until the meta group has caught up, it is too early to tell.
	absent := !running && (w.seen[stream] || w.m.server.JetStreamIsCurrent())
	assigned := absent && w.m.server.JetStreamIsStreamAssigned(account, stream)
	missed, moved := w.countPolls(symptom{"missed", stream}, assigned), w.countPolls(symptom{"moved", stream}, absent && !assigned)
	if moved >= manyPolls || moved > 0 && w.seen[stream] {
		h := &w.health
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.marks, stream)
		delete(h.checked, stream)
		delete(h.phases, stream)
		delete(w.seen, stream)
	}
	return missed >= manyPolls || missed >= fewPolls && w.seen[stream]
}

// note brings a replica's mark up to date. now has what the stream says of itself.
func (w *watcher) note(stream string, now mark, group server.RaftzGroup) error {
	before, _ := w.health.markOf(stream)
	if before.Group != now.Group {
		before = mark{Rebuilding: before.Rebuilding}
	}
	if group.PIndex < before.Commit {
		return fmt.Errorf("the Raft log %s has gone back from entry %d to %d", now.Group, before.Commit, group.PIndex)
	}
	now.End, now.Commit, now.Vote = Position{group.PTerm, group.PIndex}, max(before.Commit, min(group.Committed, group.PIndex)), before.Vote
	// The server does not write every term that it hears of.
	if cast := (vote{group.Term, group.Vote}); cast != before.Vote {
		if written, err := readVote(groupFiles(w.Replicas(), now.Group)); err == nil && written == cast {
			now.Vote = cast
		}
	}
	reached := following
	if group.Paused {
		reached = copying
	} else if group.Applied == 0 {
		reached, now.Last = loading, before.Last
	}
	h := &w.health
	h.mu.Lock()
	defer h.mu.Unlock()
	now.Rebuilding = h.marks[stream].Rebuilding
	h.marks[stream], h.phases[stream] = now, reached
	// What is copied is only as sound as the leader's replica, which may not have been read lately.
	h.checked[stream] = h.checked[stream] && reached != copying
	return nil
}

// checkGap looks for records that the server knows to be missing, and would let others skip too. A follower that
// was copied to during a purge lacks some as well, but only until it comes to that purge in its log.
func (w *watcher) checkGap(s server.StreamDetail, group server.RaftzGroup) {
	state := s.State
	broken := state.LastSeq >= max(state.FirstSeq, 1) && state.Msgs != state.LastSeq+1-state.FirstSeq
	polls := w.countPolls(symptom{"gap", s.Name}, broken && !group.Paused && !group.CatchingUp)
	if polls <= fewPolls {
		w.gapSeen[s.Name] = group.Committed
	}
	if polls > fewPolls && group.Applied >= w.gapSeen[s.Name] || polls > 1 && group.Leader == group.ID {
		cause := fmt.Sprintf("%d records are left of those from %d to %d", state.Msgs, state.FirstSeq, state.LastSeq)
		_ = w.reportStreamDamage(w.m, s.Name, lostRecords, cause) // Fault returns it
	}
}
