package gateway

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
)

func TestARemovedFlowsKeysGoAfter90DaysUnlessItComesBack(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const (
		day     = 24 * time.Hour
		stopped = "flows:\n  resting: {from: 'file:in', to: a, stopped: true}\n"
		all     = stopped + "  in: {from: 'file:in', to: a}\n  out: {from: b, to: 'file:out'}\n"
	)
	dir := t.TempDir()
	check(os.Mkdir(filepath.Join(dir, "in"), 0o700))
	parse := func(text string) *Config {
		c, err := Parse(filepath.Join(dir, "sluice.yaml"), []byte(text), Options{Data: filepath.Join(dir, "data"), NoListeners: true})
		check(err)
		return c
	}
	hub, err := Start(t.Context(), parse(all), slog.New(slog.DiscardHandler))
	check(err)
	defer hub.Close()
	conn, err := hub.broker.Connect(broker.ConnOptions{User: access.System("test"), Internal: true})
	check(err)
	defer conn.Close()
	session := conn.Session(0)
	scopes := []string{"resting", "in", "distribution/out"}
	for _, scope := range scopes {
		tx := session.Begin()
		check(tx.Remember(scope, "state", "x"))
		check(tx.Commit())
	}
	expect := func(after time.Duration, want ...bool) {
		t.Helper()
		check(callRoll(session, map[string]bool{"resting": true}, time.Now().Add(after)))
		for i, scope := range scopes {
			keys, err := session.Keys(scope)
			if check(err); len(keys) > 0 != want[i] {
				t.Fatalf("after %v, %s has the keys %v", after, scope, keys)
			}
		}
	}

	// Missed long ago, but back since.
	expect(-100*day, true, true, true)
	check(hub.Reload(parse(all)))
	check(hub.Reload(parse(stopped)))
	expect(89*day, true, true, true)
	expect(91*day, true, false, false)
	roll, err := session.Keys(rollScope)
	if check(err); len(roll) != 1 {
		t.Errorf("the roll is %v", roll)
	}
}
