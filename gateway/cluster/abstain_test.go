package cluster

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
)

func doubting(log string) abstention {
	return abstention{doubts: func(name string) bool { return name == log }, newest: map[string]replica.Position{}}
}

// peerAt is a sound node whose log "j", of a group of that size, ends at an entry.
func peerAt(node string, size int, term, index uint64) admitReply {
	return admitReply{Node: node, Joined: true, Logs: map[string]replica.RaftLog{"j": {Size: size, End: replica.Position{Term: term, Index: index}}}}
}

func (a admitReply) copying() admitReply {
	a.Logs["j"] = replica.RaftLog{Size: a.Logs["j"].Size, End: a.Logs["j"].End, Copying: true}
	return a
}

func (a admitReply) hearing(nodes ...string) admitReply {
	a.Hears = nodes
	return a
}

func TestANodeInDoubtAbstainsOnlyWhileItsVoteCanHarmAndIsNotNeeded(t *testing.T) {
	type peers = []admitReply
	ahead := func() admitReply { return peerAt("b", 3, 2, 10) }
	behind := func() admitReply { return peerAt("c", 3, 2, 9) }
	abstaining := admitReply{Joined: true, Absent: true}
	for name, c := range map[string]struct {
		peers  peers
		silent int
		waited time.Duration
		want   verdict
	}{
		"the others are electing":         {peers{ahead(), behind()}, 0, 10 * time.Second, keepAbstaining},
		"they fail to":                    {peers{ahead(), behind()}, 0, electionTimeout, noElection},
		"they serve":                      {peers{ahead(), {Joined: true, Proved: true}}, 0, 0, othersServe},
		"their logs are level":            {peers{ahead(), peerAt("c", 3, 2, 10)}, 0, 0, logsAgree},
		"a longer log of an earlier term": {peers{ahead(), peerAt("c", 3, 1, 99)}, 0, 0, keepAbstaining},
		"the one ahead is copying":        {peers{ahead().copying(), behind()}, 0, 0, voteNeeded},
		"the one behind is copying":       {peers{ahead(), behind().copying()}, 0, 0, keepAbstaining},
		"one log is empty":                {peers{ahead(), peerAt("c", 3, 0, 0)}, 0, 0, voteNeeded},
		"they hear each other":            {peers{ahead().hearing("b", "c"), behind().hearing("b", "c")}, 0, 0, keepAbstaining},
		"one is deaf to the other":        {peers{ahead().hearing("b", "c"), behind().hearing("c")}, 0, 0, voteNeeded},
		"one has only just started":       {peers{ahead().hearing("b"), behind()}, 0, 0, keepAbstaining},
		"one's group does not run yet":    {peers{peerAt("b", 0, 0, 0), behind()}, 0, 0, keepAbstaining},
		"one does not tell of its logs":   {peers{{Joined: true}, behind()}, 0, 0, keepAbstaining},
		"one may be starting":             {peers{ahead()}, 1, time.Second, keepAbstaining},
		"it is down":                      {peers{ahead()}, 1, absentPeerTimeout, voteNeeded},
		"a power cut has struck all":      {peers{abstaining, abstaining}, 0, 0, voteNeeded},
		"a silent one of five may lead":   {peers{peerAt("b", 5, 2, 9), peerAt("c", 5, 2, 9), peerAt("d", 5, 2, 9)}, 1, 0, keepAbstaining},
		"two of five have the newest":     {peers{peerAt("b", 5, 2, 10), peerAt("c", 5, 2, 10), peerAt("d", 5, 2, 9), peerAt("e", 5, 2, 9)}, 0, 0, keepAbstaining},
	} {
		if got := doubting("j").judge(append(c.peers, admitReply{}), c.silent, c.waited); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := doubting("another").judge(peers{{}, ahead(), behind()}, 0, 0); got != logsAgree {
		t.Errorf("for an election that its doubt does not concern: got %q", got)
	}
}

func TestANodeInDoubtDoesNotWaitForLogsThatMoveOnToBeLevel(t *testing.T) {
	a := doubting("j")
	for i, want := range []verdict{keepAbstaining, keepAbstaining, logsAgree} {
		if got := a.judge([]admitReply{{}, peerAt("b", 3, 2, uint64(10+i)), peerAt("c", 3, 2, uint64(8+i))}, 0, 0); got != want {
			t.Errorf("round %d: got %q, want %q", i, got, want)
		}
	}
}
