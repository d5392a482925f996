package journal_test

import (
	"bytes"
	"slices"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

func TestAParcelIsTakenOverOnlyIfThatSparesACopy(t *testing.T) {
	var mu sync.Mutex
	j := journal.New(new(journaltest.Disk), &mu, journaltest.Idle{}, roomy(), journal.DefaultSizes)
	if err := j.Open(queue.NewIndex(j)); err != nil {
		t.Fatal(err)
	}
	defer j.Close()
	mu.Lock()
	defer mu.Unlock()
	const large = 1 << 20
	for name, c := range map[string]struct {
		head, body      int
		replaced, taken bool
	}{
		"a large body":             {head: 100, body: large, taken: true},
		"a small body":             {head: 100, body: 1000},
		"a head that does not fit": {head: 5000, body: large},
		"a body that was replaced": {head: 100, body: large, replaced: true},
	} {
		parcel := new(journal.Parcel)
		parcel.Grow(c.body)
		parcel.Append(journaltest.Content(1, c.body))
		content := journal.Content{Head: journaltest.Content(2, c.head), Body: parcel.Body(), Parcel: parcel}
		if c.replaced {
			content.Body = journaltest.Content(3, c.body)
		}
		want, places := slices.Concat(content.Head, content.Body), make([]journal.Place, 1)
		j.Put(&content, places)
		if taken := parcel.Room() == 0; taken != c.taken {
			t.Errorf("%s: taken is %v", name, taken)
		}
		parcel.Reset()
		parcel.Grow(c.body)
		parcel.Append(make([]byte, c.body))
		if got, err := j.Fetch(places[0].Entry.Ref); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: the message changed when the parcel was used again (error: %v)", name, err)
		}
	}
}
