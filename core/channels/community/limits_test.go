package community_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/refusal"
)

// An emptyHub has no users, queues or records.
type emptyHub struct{}

func (emptyHub) IsUser(string) bool       { return false }
func (emptyHub) HasMailboxes(string) bool { return false }
func (emptyHub) Holds(string) int         { return 0 }
func (emptyHub) Full(string) bool         { return false }
func (emptyHub) Serial() uint64           { return 1 }
func (emptyHub) Now() time.Time           { return time.Unix(1e9, 0) }
func (emptyHub) Stored(string) string     { return "" }

// town has the members ann and m0 to m1000, and returns what makes ann's requests.
func town(t *testing.T) func(string, community.Arguments) error {
	t.Helper()
	state, err := community.Load(emptyHub{}, maps.All(map[string]string{}))
	if err != nil {
		t.Fatal(err)
	}
	members := map[string]community.Listing{"ann": {}}
	for n := range 1001 {
		members[fmt.Sprint("m", n)] = community.Listing{}
	}
	state.Configure(&community.Config{Members: members})
	return func(verb string, a community.Arguments) error {
		do, err := state.Check(community.Asker{User: "ann"}, community.Request{Request: verb, Arguments: a})
		if err == nil {
			do(community.Prepared{})
		}
		return err
	}
}

func TestAThousandAlliesOrInvitations(t *testing.T) {
	for _, c := range []struct {
		found, add, drop, cause string
		of                      community.Arguments
	}{
		{"ally", "enlist", "discharge", "1000 members", community.Arguments{Alliance: "guild"}},
		{"create", "admit", "remove", "1000 open invitations", community.Arguments{Channel: "news"}},
	} {
		t.Run(c.add, func(t *testing.T) {
			ask := town(t)
			about := func(verb string, n int) error {
				a := c.of
				a.Member = fmt.Sprint("m", n)
				return ask(verb, a)
			}
			err := ask(c.found, c.of)
			for n := 0; n < 1000 && err == nil; n++ {
				err = about(c.add, n)
			}
			if err != nil {
				t.Fatal(err)
			}
			err = about(c.add, 1000)
			if r, ok := errors.AsType[*refusal.Error](err); !ok || r.Code != refusal.Full || !strings.Contains(r.Text, c.cause) {
				t.Errorf("one more gave %v", err)
			}
			if err := about(c.add, 999); err != nil {
				t.Errorf("repeating the last request gave %v", err)
			}
			if err := errors.Join(about(c.drop, 0), about(c.add, 1000)); err != nil {
				t.Errorf("with room again: %v", err)
			}
		})
	}
}

func TestTheFileIsBoundAsRequestsAre(t *testing.T) {
	check := func(members, allies int) error {
		guild := community.AllianceConfig{Supervisor: "m0"}
		c := community.Config{Members: map[string]community.Listing{}}
		for n := range members {
			name := fmt.Sprint("m", n)
			c.Members[name] = (community.Listing{})
			if n > 0 && n <= allies {
				guild.Members = append(guild.Members, name)
			}
		}
		c.Alliances = map[string]community.AllianceConfig{"guild": guild}
		return c.Check(func(name string) bool { return name != "guild" })
	}
	if err := check(29_999, 1000); err != nil {
		t.Error(err)
	}
	if err := check(30_000, 1); err == nil || !strings.Contains(err.Error(), "30000") {
		t.Errorf("one member more gave %v", err)
	}
	if err := check(2000, 1001); err == nil || !strings.Contains(err.Error(), "guild: members: there may be 1000") {
		t.Errorf("one ally more gave %v", err)
	}
}
