package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

// bytesReadBy counts what this process reads from files meanwhile. The links to the server are in memory.
func bytesReadBy(t *testing.T, work func()) int {
	count := func() (n int) {
		text, err := os.ReadFile("/proc/self/io")
		if err != nil {
			t.Skip("this system does not count reads")
		}
		_, err = fmt.Sscanf(string(text), "rchar: %d", &n)
		must(t, err)
		return n
	}
	before := count()
	work()
	return count() - before
}

// purgeNow returns once JetStream has changed its files.
func purgeNow(t *testing.T, l *replicaLog, before uint64) {
	l.first.Store(before)
	_, err := ask(t.Context(), l.member.client, fmt.Sprintf(server.JSApiStreamPurgeT, l.stream), server.JSApiStreamPurgeRequest{Sequence: before})
	must(t, err)
}

// wantParts reads the middle of each record from first to last, all of which have that size.
func wantParts(t *testing.T, l journal.Log, first, last uint64, size int) {
	t.Helper()
	var parts []journal.Part
	for seq := first; seq <= last; seq++ {
		parts = append(parts, journal.Part{Seq: seq, Offset: int(seq-first)*size + size/2, Into: make([]byte, 100)})
	}
	must(t, l.ReadParts(first, parts))
	for _, p := range parts {
		if !bytes.Equal(p.Into, journaltest.Content(p.Seq, size)[size/2:][:100]) {
			t.Fatalf("the part of record %d is wrong", p.Seq)
		}
	}
}

func TestPartsAreFoundInFewBytesAlsoAfterAPurgeHasMovedThem(t *testing.T) {
	const size = 200 << 10 // a block holds twenty
	l := alone(t).logOf(t, "/").(*replicaLog)
	journaltest.Fill(t, l, 1, 30, size)
	check := func(last uint64) {
		t.Helper()
		if read := bytesReadBy(t, func() { wantParts(t, l, 17, last, size) }); read > size/4 {
			t.Errorf("the parts of records 17 to %d took %d bytes", last, read)
		}
	}
	check(19)
	check(30)

	purgeNow(t, l, 3) // this adds notes of deletion to the newest block
	journaltest.Fill(t, l, 31, 45, size)
	check(45)

	purgeNow(t, l, 16) // and this rewrites the oldest
	paths, err := l.locator.files.blocks()
	must(t, err)
	if first := firstRecord(paths); first != 16 {
		t.Fatalf("the oldest block begins with record %d", first)
	}
	check(45)
	if rows := len(l.locator.runs[17]); rows > 5 {
		t.Errorf("%d rows are remembered for three blocks", rows)
	}
}

func TestAPartThatIsNotInItsFileYetFailsOnlyUntilItIs(t *testing.T) {
	const size = 1000
	l := alone(t).logOf(t, "/").(*replicaLog)
	journaltest.Fill(t, l, 1, 4, size)
	paths, err := l.locator.files.blocks()
	must(t, err)
	content, err := os.ReadFile(paths[0])
	must(t, err)
	for _, written := range []int{len(content) / 2, len(content)*3/4 + 10, len(content) - size} {
		must(t, os.WriteFile(paths[0], content[:written], 0o600))
		if l.ReadParts(1, []journal.Part{{Seq: 4, Offset: 3*size + size/2, Into: make([]byte, 100)}}) == nil {
			t.Errorf("a part of the last record is served from %d bytes of %d", written, len(content))
		}
		must(t, os.WriteFile(paths[0], content, 0o600))
		wantParts(t, l, 1, 4, size)
		l.locator.forget(1)
	}
}

func TestAReadToTheEndBeginsAtTheBlockOfItsFirstRecord(t *testing.T) {
	const records, size = 30, 500 << 10 // a block holds eight
	l := alone(t).logOf(t, "/").(*replicaLog)
	journaltest.Fill(t, l, 1, records, size)
	read := bytesReadBy(t, func() { must(t, journaltest.Verify(l, 26, records, size)) })
	if asked := l.member.sweeper.ranges.Load(); read > blockSize || asked > 0 {
		t.Errorf("it read %d bytes, and asked the server for %d ranges", read, asked)
	}
}

func TestOnlyDamageThatALeaderFindsMatchesErrDamaged(t *testing.T) {
	const records, size = 30, 500 << 10
	r := alone(t)
	l := r.logOf(t, "/").(*replicaLog)
	journaltest.Fill(t, l, 1, records, size)
	ctx, depose := context.WithCancelCause(t.Context())
	deposed, err := r.Log(ctx, "/", 0)
	must(t, err)
	defer deposed.Close()
	followed, err := r.FollowedLog(t.Context(), "/")
	must(t, err)
	defer followed.Close()
	depose(errors.New("another node leads"))

	paths, err := l.locator.files.blocks()
	must(t, err)
	content, err := os.ReadFile(paths[1])
	must(t, err)
	content[size+size/2] ^= 1
	must(t, os.WriteFile(paths[1], content, 0o600))
	for _, log := range []journal.Log{deposed, followed, l} {
		if err := journaltest.Verify(log, 1, records, size); err == nil || errors.Is(err, journal.ErrDamaged) != (log == l) {
			t.Errorf("the log that leads: %v; its error: %v", log == l, err)
		}
	}
}
