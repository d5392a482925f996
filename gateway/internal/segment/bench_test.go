package segment

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

// BenchmarkAppend purges every 32 MiB, as the journal does when consumers keep up.
func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{50, 1 << 10, 64 << 10, 2 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l := open(b, b.TempDir(), Known{})
			content := journaltest.Content(0, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for seq := uint64(1); b.Loop(); seq++ {
				err := journal.AppendOne(l, seq, content)
				if err == nil && seq%uint64(32<<20/size) == 0 {
					err = l.Purge(seq)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkRead reads ranges of 2 MiB, as for a consumer that lags.
func BenchmarkRead(b *testing.B) {
	const ranges = 8
	for _, size := range []int{1 << 10, 64 << 10, 2 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l := open(b, b.TempDir(), Known{})
			span := uint64(2 << 20 / size)
			journaltest.Fill(b, l, 1, ranges*span, size)
			b.SetBytes(2 << 20)
			b.ReportAllocs()
			for i := uint64(0); b.Loop(); i = (i + 1) % ranges {
				must(b, l.Read(i*span+1, (i+1)*span, func(uint64, []byte) error { return nil }))
			}
		})
	}
}
