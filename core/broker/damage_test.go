package broker_test

import (
	"testing"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/vhosts"
)

type damagedLog struct{ journal.Log }

func (damagedLog) Damage() error { return journal.ErrDamaged }

func TestDamageThatALogHasFoundShowsAndStopsNothing(t *testing.T) {
	hub := vhosts.New(vhosts.Options{Options: broker.Options{Users: access.NewDirectory()}, OpenLog: func(string) (journal.Log, error) { return damagedLog{new(journaltest.Disk)}, nil }})
	must(t, hub.Configure(policy.Config{}))
	equal(t, "the damage", hub.Summary().Hosts[0].Damage, journal.ErrDamaged)
	must(t, hub.Ready())
	must(t, hub.Close())
}
