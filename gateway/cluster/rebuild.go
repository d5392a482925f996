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

// proofTimeout is how long a node waits for the proof while others that are damaged too may prevent it.
const proofTimeout = 30 * time.Second

var (
	errNoSoundCopy = errors.New("no sound copy is known, so its files stay as they are; start the other nodes or, if theirs are damaged too, restore a backup")
	errChecking    = errors.New("it waits for the other nodes to check their copies")
	errNoProof     = errors.New("it is replaced once the others serve every virtual host without this node")
)

// awaitSoundCopies returns nil once what the inspection has found may be replaced.
func (n *Node) awaitSoundCopies(inspection replica.Inspection) error {
	needs, losesLog := inspection.Needs()
	n.noteFault(inspection.Damage, nil)
	for began := time.Now(); len(needs) > 0; {
		answers, failures := n.askPeers(n.running, admitRequest{Node: n.Name(), Copies: true})
		err := mayReplace(needs, losesLog, answers, slices.Sorted(maps.Keys(failures)), time.Since(began))
		if err == nil {
			break
		}
		if n.running.Err() == nil {
			n.noteFault(inspection.Damage, err)
		}
		if !clock.Sleep(n.running, retryInterval) {
			return context.Cause(n.running)
		}
	}
	return nil
}

// mayReplace returns why a node must not give up its damaged files yet. The answers include its own, which is empty.
func mayReplace(needs []replica.Need, losesLog bool, answers []admitReply, silent []string, waited time.Duration) error {
	if isProved(answers) {
		return nil
	}
	if slices.ContainsFunc(answers, func(a admitReply) bool { return a.Checking }) {
		return errChecking
	}
	for _, need := range needs {
		if !slices.ContainsFunc(answers, func(a admitReply) bool { return a.has(need) }) {
			return errNoSoundCopy
		}
	}
	// If the sound nodes are too few for the proof, one of them has all that this one knows to be committed. It is
	// then elected by the votes of all: JetStream counts that of an empty log only if nobody's is missing.
	sound := count(answers, func(a admitReply) bool { return a.Joined && !a.Damaged })
	switch {
	case !losesLog:
		return nil
	case len(silent) > 0:
		return fmt.Errorf("%w, or all answer; no answer from %s", errNoProof, strings.Join(silent, ", "))
	case sound <= len(answers)/2 || sound < len(answers)-1 && waited > proofTimeout:
		return nil
	}
	return errNoProof
}

func (a admitReply) has(need replica.Need) bool {
	end, sound := a.Copies[need.Name]
	return sound && end.Covers(need.Upto)
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
