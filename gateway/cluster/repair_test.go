package cluster

import (
	"errors"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
)

func TestDamagedFilesAreGivenUpOnlyWhereThatCanDoNoHarm(t *testing.T) {
	holder := func(term, index uint64) admission {
		return admission{Joined: true, Copies: map[string]replica.Position{"j": {Term: term, Index: index}}}
	}
	needs := []replica.Need{{Name: "j", Upto: replica.Position{Term: 2, Index: 10}}}
	self, whole, stale, damaged := admission{}, holder(2, 10), holder(2, 9), admission{Joined: true, Damaged: true}
	proof, checking := admission{Joined: true, Proved: true}, admission{Joined: true, Checking: true}
	for name, c := range map[string]struct {
		forgets bool
		answers []admission
		silent  []string
		waited  time.Duration
		want    error
	}{
		"records, and one sound copy":     {false, []admission{self, whole}, []string{"c"}, 0, nil},
		"records, and a stale copy":       {false, []admission{self, stale}, []string{"c"}, time.Hour, errNoSoundCopy},
		"a longer log of an earlier term": {false, []admission{self, holder(1, 99), damaged}, nil, time.Hour, errNoSoundCopy},
		"all are damaged":                 {false, []admission{self, damaged, damaged}, nil, time.Hour, errNoSoundCopy},
		"a log, and the proof":            {true, []admission{self, proof, whole}, nil, 0, nil},
		"the source is not checked yet":   {true, []admission{self, proof, checking}, nil, time.Hour, errChecking},
		"a log, and a node is down":       {true, []admission{self, whole}, []string{"c"}, time.Hour, errNoProof},
		"the others are electing":         {true, []admission{self, whole, stale}, nil, time.Hour, errNoProof},
		"one whole log is left":           {true, []admission{self, whole, damaged}, nil, 0, nil},
		"one stale log is left":           {true, []admission{self, stale, damaged}, nil, time.Hour, errNoSoundCopy},
		"two of five, at first":           {true, []admission{self, damaged, whole, whole, whole}, nil, 0, errNoProof},
		"two of five, and no proof comes": {true, []admission{self, damaged, whole, whole, whole}, nil, time.Minute, nil},
	} {
		if err := mayReplace(needs, c.forgets, c.answers, c.silent, c.waited); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestANodeInDoubtAbstainsOnlyWhileTheOthersMayDoWithoutIt(t *testing.T) {
	self, sure, doubting := admission{}, admission{Joined: true}, admission{Joined: true, Absent: true}
	for name, c := range map[string]struct {
		answers []admission
		silent  int
		waited  time.Duration
		want    bool
	}{
		"the others are electing":    {[]admission{self, sure, sure}, 0, 10 * time.Second, true},
		"they fail to":               {[]admission{self, sure, sure}, 0, electionPatience, false},
		"they serve":                 {[]admission{self, sure, {Joined: true, Proved: true}}, 0, 0, false},
		"one may be starting":        {[]admission{self, sure}, 1, time.Second, true},
		"it is down":                 {[]admission{self, sure}, 1, absentPatience, false},
		"a power cut has struck all": {[]admission{self, doubting, doubting}, 0, 0, false},
	} {
		if got := abstains(c.answers, c.silent, c.waited); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTheProofNeedsAMajorityToHaveTheListOfMembers(t *testing.T) {
	for want, behind := range map[bool][]string{true: {"a"}, false: {"c"}} {
		n := hearing(report{Node: "b", Members: []string{"a", "b", "c"}, Behind: behind})
		n.survey.Coordinator = "b"
		if got := n.membersAgreeWithout("a"); got != want {
			t.Errorf("with %q behind: got %v", behind, got)
		}
	}
}

func TestAReplicaIsStuckOnlyIfItStandsStillBehindItsLeader(t *testing.T) {
	for name, c := range map[string]struct {
		lastAt func(survey int) uint64
		stuck  bool
	}{
		"idle":   {func(int) uint64 { return 1000 }, false},
		"slow":   {func(survey int) uint64 { return uint64(survey / 10) }, false},
		"behind": {func(int) uint64 { return 999 }, true},
	} {
		served := map[string]claim{"/": {Fence: 1, Replicas: []Replica{{Node: "b"}, {Node: "a"}}}}
		n := hearing(report{Node: "b", Serves: served, Holds: map[string]uint64{"/": 1000}})
		var stuck error
		for survey := range 2 * stuckAfter {
			n.reports["a"].Holds = map[string]uint64{"/": c.lastAt(survey)}
			stuck, _ = n.findStuck()
		}
		if (stuck != nil) != c.stuck {
			t.Errorf("%s: got %v", name, stuck)
		}
	}
}

func TestStatusCountsOnNoReplicaThatItsOwnNodeDoesNot(t *testing.T) {
	for condition, current := range map[replica.Condition]bool{"": true, replica.Unchecked: true, replica.Copying: false, replica.Rebuilding: false} {
		served := map[string]claim{"/": {Fence: 1, Replicas: []Replica{{Node: "c", Current: true}}}}
		n := hearing(report{Node: "b", Serves: served},
			report{Node: "c", Planned: true, Holds: map[string]uint64{"/": 1}, Copies: map[string]ownCopy{"/": {Condition: condition}}})
		if got := n.judgedReplicas("/")[0]; got.Current != current || got.Condition != condition {
			t.Errorf("one that is %q shows as %+v", condition, got)
		}
		n.survey.Journals = map[string]replica.Journal{"/": {Followers: []replica.Follower{{Node: "c", Current: true}}}}
		if got := n.candidates("/"); (len(got) == 1) != (condition == "") {
			t.Errorf("with one that is %q the candidates are %q", condition, got)
		}
	}
}
