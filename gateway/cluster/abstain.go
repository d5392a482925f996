package cluster

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/internal/clock"
)

// A Raft log that ends in a half-written entry is what a power cut leaves, but so is one whose last entries were
// confirmed and then damaged. The vote of that node could elect a replica that lacks them. So it stays out while
// its vote could do harm and the others can elect a leader without it. It tells both from the ends of their logs.

const (
	// absentPeerTimeout is how long it waits for peers that do not answer, which may be starting as it is.
	absentPeerTimeout = 3 * time.Second
	// electionTimeout is the last resort, for an election that fails though nothing shows why. It allows for two rounds.
	electionTimeout = 20 * time.Second

	askInterval = 100 * time.Millisecond
)

// A verdict is why a node stops abstaining.
type verdict string

const (
	keepAbstaining verdict = ""
	othersServe    verdict = "the others serve every virtual host"
	logsAgree      verdict = "a majority has all that it may have lost"
	voteNeeded     verdict = "the others cannot elect a leader without it"
	noElection     verdict = "the others have not elected a leader in time"
)

// abstain returns once a node that doubts a Raft log of its own may start its storage.
func (n *Node) abstain(inspection replica.Inspection) {
	n.log.Warn("this node leaves the next election to the others, if they are enough", "cause", inspection.Doubt)
	n.update(func() { n.abstaining = true })
	a := abstention{doubts: inspection.Doubts, newest: map[string]replica.Position{}}
	for began := time.Now(); ; {
		answers, failures := n.askPeersWithin(absentPeerTimeout, admitRequest{Node: n.Name(), Logs: true})
		if v := a.judge(answers, len(failures), time.Since(began)); v != keepAbstaining {
			n.log.Info("this node votes again", "cause", string(v))
			return
		}
		if !clock.Sleep(n.running, askInterval) {
			return
		}
	}
}

type abstention struct {
	doubts func(log string) bool
	// newest is where the most advanced copy of each log ended when all were first known. That covers whatever this node has lost.
	newest map[string]replica.Position
}

func (a abstention) judge(answers []admitReply, silent int, waited time.Duration) verdict {
	sure := slices.DeleteFunc(slices.Clone(answers), func(p admitReply) bool { return !p.Joined || p.Damaged || p.Absent })
	majority := (len(answers)+silent)/2 + 1
	switch {
	case isProved(answers):
		return othersServe
	case len(sure) < majority && len(sure)+silent >= majority && waited < absentPeerTimeout:
		return keepAbstaining
	case len(sure) < majority:
		return voteNeeded
	}
	v := a.compareLogs(sure)
	if v == keepAbstaining && waited >= electionTimeout {
		return noElection
	}
	return v
}

// A voter is a peer as a member of one Raft group.
type voter struct {
	replica.RaftLog
	node  string
	hears []string
}

func (a abstention) compareLogs(peers []admitReply) verdict {
	groups := map[string][]voter{}
	for _, p := range peers {
		if len(p.Logs) == 0 {
			return keepAbstaining // it is still reading its files, or is of the first release
		}
		for name, log := range p.Logs {
			if a.doubts(name) {
				groups[name] = append(groups[name], voter{log, p.Node, p.Hears})
			}
		}
	}
	result := logsAgree
	for name, voters := range groups {
		if slices.ContainsFunc(voters, func(v voter) bool { return v.Size == 0 }) {
			return keepAbstaining // it is starting
		}
		a.noteNewest(name, voters)
		switch {
		case a.majorityHasNewest(name, voters):
		case slices.ContainsFunc(voters, func(candidate voter) bool { return candidate.canWin(voters) }):
			return keepAbstaining
		default:
			result = voteNeeded
		}
	}
	return result
}

// noteNewest remembers the furthest end of a group's logs, the first time that all its other members answer.
func (a abstention) noteNewest(name string, voters []voter) {
	newest, known := a.newest[name]
	if known || len(voters) < voters[0].Size-1 {
		return
	}
	for _, v := range voters {
		if v.End.Covers(newest) {
			newest = v.End
		}
	}
	a.newest[name] = newest
}

// majorityHasNewest reports whether any leader would need the vote of a node that has all that this one may have lost.
func (a abstention) majorityHasNewest(name string, voters []voter) bool {
	newest, known := a.newest[name]
	return known && count(voters, func(v voter) bool { return v.End.Covers(newest) }) > voters[0].Size/2
}

// canWin reports whether a majority of the group is among the voters, and would elect this one. JetStream does not count an empty log's vote.
func (v voter) canWin(voters []voter) bool {
	votes := count(voters, func(other voter) bool { return other.End.Index > 0 && v.End.Covers(other.End) && v.mayReach(other) })
	return !v.Copying && votes > v.Size/2
}

func (v voter) mayReach(other voter) bool {
	return v.hears == nil || other.hears == nil || slices.Contains(v.hears, other.node) && slices.Contains(other.hears, v.node)
}
