package catalog

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

func revision(n uint64, at, settings string) map[string]string {
	return table{revision: n, definitions: map[spec.Place]string{place(at): settings}}.encode()
}

func TestANodeFetchesOnlyTheChangesThatItLacks(t *testing.T) {
	journal, log := &memoryJournal{stored: revision(4, "queues/a", "{}")}, new(changeLog)
	must(t, log.store(journal, revision(5, "queues/b", "{}")))
	must(t, log.store(journal, revision(6, "queues/c", "{}")))
	must(t, log.store(journal, revision(7, "queues/b", "")))

	follower := start(t, "", map[string]string{})
	must(t, follower.adoptEncoded(table{revision: 5, definitions: map[spec.Place]string{place("queues/a"): "{}", place("queues/b"): "{}"}}.encode()))
	changes, err := log.fetch(journal, fetchRequest{Adopted: true, Revision: 5, Partial: true})
	must(t, err)
	must(t, follower.adoptEncoded(changes))
	if follower.Revision() != 7 || !follower.has("queues/a") || follower.has("queues/b") || !follower.has("queues/c") {
		t.Errorf("at revision %d it has %v", follower.Revision(), follower.stored.definitions)
	}
	if latest, err := log.fetch(journal, fetchRequest{Adopted: true, Revision: 7, Partial: true}); latest != nil || err != nil {
		t.Errorf("a node that is up to date gets %v, %v", latest, err)
	}
	if journal.reads != 1 {
		t.Errorf("the journal was read whole %d times", journal.reads)
	}

	for why, has := range map[string]fetchRequest{
		"has nothing":           {Partial: true},
		"is too far behind":     {Adopted: true, Revision: 3, Partial: true},
		"runs an older release": {Adopted: true, Revision: 6},
	} {
		if whole, err := log.fetch(journal, has); err != nil || !maps.Equal(whole, journal.stored) {
			t.Errorf("a node that %s gets %v, %v", why, whole, err)
		}
	}
	must(t, follower.adoptEncoded(revision(9, "queues/c", "{}")))
	if follower.has("queues/a") || !follower.has("queues/c") {
		t.Errorf("after a whole table it has %v", follower.stored.definitions)
	}
}

func TestAChangeMustFollowTheLatestRevisionEvenAfterATakeover(t *testing.T) {
	journal, log := &memoryJournal{stored: map[string]string{}}, new(changeLog)
	must(t, log.store(journal, revision(1, "queues/a", "{}")))
	if err := log.store(journal, revision(1, "queues/b", "{}")); refusal.CodeOf(err) != refusal.Unavailable {
		t.Errorf("a second revision 1 gives %v", err)
	}
	must(t, journal.Store(revision(2, "queues/b", "{}"))) // while another node served the journal
	log.forget()
	must(t, log.store(journal, revision(3, "queues/c", "{}")))
	if got, err := log.fetch(journal, fetchRequest{Adopted: true, Revision: 1, Partial: true}); err != nil || !maps.Equal(got, journal.stored) {
		t.Errorf("a node that has missed revision 2 gets %v, %v", got, err)
	}
}

func TestTheChangeLogIsBounded(t *testing.T) {
	journal, log := &memoryJournal{stored: map[string]string{}}, new(changeLog)
	large := strconv.Quote(strings.Repeat("x", maxChangeLog/4))
	for n := range uint64(6) {
		must(t, log.store(journal, revision(n+1, "queues/a", large)))
	}
	if len(log.recent) != 3 {
		t.Errorf("it holds %d revisions", len(log.recent))
	}
}
