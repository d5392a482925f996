package broker_test

import (
	"testing"
	"testing/synctest"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/vhosts"
)

// placedOn returns a broker that shares its one journal with others.
func placedOn(t *testing.T, disk *journaltest.Disk) *vhosts.Manager {
	b := vhosts.New(vhosts.Options{Options: broker.Options{Users: access.NewDirectory()}, Placed: true, OpenLog: func(string) (journal.Log, error) { return disk, nil }})
	t.Cleanup(func() { _ = b.Close() }) // a deposed one reports that
	must(t, b.Configure(policy.Config{}))
	return b
}

func takeOver(t *testing.T, b *vhosts.Manager) (client, *broker.Conn) {
	t.Helper()
	replayed, err := b.Replay("/")
	must(t, err)
	must(t, replayed.Serve())
	conn, err := b.Connect(broker.ConnOptions{User: access.System("test")})
	must(t, err)
	return client{conn.Session(1), t}, conn
}

func TestAPlacedHostIsKnownButClosedUntilItIsTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := placedOn(t, new(journaltest.Disk))
		closed := func() {
			t.Helper()
			equal(t, "known", b.HasHost("/"), true)
			equal(t, "served", b.Serves("/"), false)
			_, err := b.Connect(broker.ConnOptions{User: access.System("test")})
			refused(t, err, refusal.Unavailable)
			refused(t, b.Store(map[string]string{"a": "b"}), refusal.Unavailable)
		}
		closed()
		_, err := b.Connect(broker.ConnOptions{Host: "other", User: access.System("test")})
		refused(t, err, refusal.NotFound)

		c, conn := takeOver(t, b)
		c.send(text(jobs, "kept"))
		b.Release("/")
		refused(t, conn.Err(), refusal.Unavailable)
		closed()

		c, _ = takeOver(t, b)
		c.from(jobs).expect("kept")
	})
}

func TestAReplayShutsOutTheBrokerThatServedBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := new(journaltest.Disk)
		old, next := placedOn(t, disk), placedOn(t, disk)
		c, conn := takeOver(t, old)
		c.send(text(jobs, "confirmed"))
		must(t, old.Store(map[string]string{"user": "ada"}))

		replayed, err := next.Replay("/")
		must(t, err)
		equal(t, "what was stored", replayed.Stored()["user"], "ada")
		refused(t, old.Touch("/"), refusal.Unavailable)
		refused(t, conn.Err(), refusal.Unavailable)
		synctest.Wait()
		equal(t, "the old broker serves", old.Serves("/"), false)

		must(t, replayed.Serve())
		must(t, next.Touch("/"))
		conn, err = next.Connect(broker.ConnOptions{User: access.System("test")})
		must(t, err)
		client{conn.Session(1), t}.from(jobs).expect("confirmed")
	})
}
