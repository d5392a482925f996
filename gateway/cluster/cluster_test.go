package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/replica"
)

func sound() Settings {
	return Settings{Node: "a", Listen: "10.0.0.1:6222", Peers: []string{"10.0.0.1:6222", "10.0.0.2:6222", "c.example.org:6222"}, Secret: "sixteen-bytes-ok"}
}

func TestFaultySettingsNameTheirKey(t *testing.T) {
	if err := sound().Validate(); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*Settings){
		"node: ":                    func(s *Settings) { s.Node = "node a" },
		"secret: ":                  func(s *Settings) { s.Secret = "" },
		"secret: needs at least 16": func(s *Settings) { s.Secret = s.Secret[1:] },
		"replicas: ":                func(s *Settings) { s.Replicas = 2 },
		"listen: ":                  func(s *Settings) { s.Listen = "10.0.0.1" },
		"advertise: ":               func(s *Settings) { s.Advertise = "0.0.0.0:6222" },
		`peers: "b:70000"`:          func(s *Settings) { s.Peers[1] = "b:70000" },
		"peers: 10.0.0.1:6222 i":    func(s *Settings) { s.Peers[1] = s.Peers[0] },
		"peers: list 3":             func(s *Settings) { s.Peers = s.Peers[:2] },
	} {
		s := sound()
		spoil(&s)
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANodeFindsItsOwnAddress(t *testing.T) {
	for want, s := range map[string]Settings{
		"10.0.0.1:6222":  sound(),
		"outside:7000":   {Listen: "10.0.0.1:6222", Advertise: "outside:7000"},
		"hub-1.hub:6222": {Node: "hub-1", Listen: "0.0.0.0:6222", Peers: []string{"hub-10.hub:6222", "hub-1.hub:6222"}},
		"127.0.0.1:6223": {Node: "b", Listen: ":6223", Peers: []string{"127.0.0.1:6222", "127.0.0.1:6223"}},
		"":               {Node: "b", Listen: ":6222", Peers: []string{"192.0.2.1:6222"}},
	} {
		if got, err := s.advertised(); got != want || (err != nil) != (want == "") {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestAnEmptyFolderJoinsOnlyWhereItsVoteCanDoNoHarm(t *testing.T) {
	fresh, old, proof := admitReply{}, admitReply{Joined: true}, admitReply{Joined: true, Proved: true}
	for name, c := range map[string]struct {
		answers []admitReply
		silent  []string
		joins   bool
	}{
		"a new cluster":                   {[]admitReply{fresh, fresh, fresh}, nil, true},
		"a new cluster that lacks a node": {[]admitReply{fresh, fresh}, []string{"c"}, false},
		"a working cluster":               {[]admitReply{fresh, proof}, []string{"c"}, true},
		"the leader is down":              {[]admitReply{fresh, old}, []string{"c"}, false},
		"the others are electing":         {[]admitReply{fresh, old, old}, nil, false},
		"it is still being checked":       {[]admitReply{fresh, fresh, {Joined: true, Checking: true}}, nil, false},
		"one folder is left":              {[]admitReply{fresh, fresh, old}, nil, true},
	} {
		if err := checkAdmission(c.answers, c.silent); (err == nil) != c.joins {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestContactGoesByTheMajorityOfVoters(t *testing.T) {
	voter := func(seconds time.Duration) replica.Follower {
		return replica.Follower{Silent: seconds * time.Second, Votes: true}
	}
	for want, followers := range map[time.Duration][]replica.Follower{
		1: {voter(60), voter(1)},
		2: {voter(60), voter(1), voter(2), voter(60)},
		8: {voter(9), voter(8), {Silent: time.Second}},
		9: {voter(9)},
	} {
		if got := majoritySilence(replica.Journal{Followers: followers}); got != want*time.Second {
			t.Errorf("got %v for %v, want %d s", got, followers, want)
		}
	}
}
