package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

// A node that has lost part of a Raft log is as dangerous as one with an empty folder, and waits for
// the same proof. One that has lost only records keeps its log and its vote, and JetStream lets it lead
// only once it has copied them again. All it waits for is a node to copy from.

const (
	// proofPatience is how long a node waits for the proof while others that are damaged too may prevent it.
	proofPatience = 30 * time.Second

	// A node in doubt waits absentPatience for peers that do not answer, which may be starting as it
	// is, and electionPatience for those that do to elect a leader without it.
	absentPatience   = 3 * time.Second
	electionPatience = 20 * time.Second
)

var (
	errNoSoundCopy = errors.New("no sound copy is known, so its files stay as they are; start the other nodes or, if theirs are damaged too, restore a backup")
	errChecking    = errors.New("it waits for the other nodes to check their copies")
	errNoProof     = errors.New("it is replaced once the others serve every virtual host without this node")
)

// awaitSoundCopies returns nil once what the verdict has found may be replaced.
func (n *Node) awaitSoundCopies(verdict replica.Verdict) error {
	needs, forgets := verdict.Needs()
	n.noteFault(verdict.Damage, nil)
	for began := time.Now(); len(needs) > 0; {
		answers, failures := n.askPeers(question{Node: n.Name(), Copies: true})
		err := mayReplace(needs, forgets, answers, slices.Sorted(maps.Keys(failures)), time.Since(began))
		if err == nil {
			break
		}
		if n.running.Err() == nil {
			n.noteFault(verdict.Damage, err)
		}
		if !clock.Sleep(n.running, retryInterval) {
			return context.Cause(n.running)
		}
	}
	return nil
}

// mayReplace returns why a node must not give up its damaged files yet. The answers include its own, which is empty.
func mayReplace(needs []replica.Need, forgets bool, answers []admission, silent []string, waited time.Duration) error {
	if isProved(answers) {
		return nil
	}
	if slices.ContainsFunc(answers, func(a admission) bool { return a.Checking }) {
		return errChecking
	}
	for _, need := range needs {
		if !slices.ContainsFunc(answers, func(a admission) bool { return a.has(need) }) {
			return errNoSoundCopy
		}
	}
	// If the sound nodes are too few for the proof, one of them has all that this one knows to be committed. It is
	// then elected by the votes of all: JetStream counts that of an empty log only if nobody's is missing.
	sound := count(answers, func(a admission) bool { return a.Joined && !a.Damaged })
	switch {
	case !forgets:
		return nil
	case len(silent) > 0:
		return fmt.Errorf("%w, or all answer; no answer from %s", errNoProof, strings.Join(silent, ", "))
	case sound <= len(answers)/2 || sound < len(answers)-1 && waited > proofPatience:
		return nil
	}
	return errNoProof
}

func (a admission) has(need replica.Need) bool {
	end, sound := a.Copies[need.Name]
	return sound && end.Covers(need.Upto)
}

func count(answers []admission, matches func(admission) bool) (n int) {
	for _, a := range answers {
		if matches(a) {
			n++
		}
	}
	return n
}

// abstain keeps a node out of an election that the others can hold without it. A log that ends in a half
// written entry is what a power cut leaves, but so is one whose last entries were confirmed and then damaged.
func (n *Node) abstain(doubt string) {
	n.log.Warn("this node leaves the next election to the others, if they are enough", "cause", doubt)
	n.update(func() { n.doubting = true })
	for began := time.Now(); ; {
		answers, failures := n.askPeers(question{Node: n.Name()})
		if !abstains(answers, len(failures), time.Since(began)) || !clock.Sleep(n.running, 100*time.Millisecond) {
			return
		}
	}
}

func abstains(answers []admission, silent int, waited time.Duration) bool {
	sure, majority := count(answers, func(a admission) bool { return a.Joined && !a.Damaged && !a.Absent }), (len(answers)+silent)/2+1
	switch {
	case isProved(answers):
		return false
	case sure >= majority:
		return waited < electionPatience
	}
	return sure+silent >= majority && waited < absentPatience
}
