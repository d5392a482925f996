package journaltest

import (
	"bytes"
	"runtime/metrics"
	"testing"
)

// recordSeparator divides the records of a fuzzer's input. Unlike a length in front of
// each, it lets a mutation add or remove bytes without spoiling the records after it.
var recordSeparator = []byte("\xfe|\xfe")

// Bytes returns the records as one input for a fuzzer.
func (d *Disk) Bytes() []byte { return bytes.Join(d.Snapshot().records, recordSeparator) }

// FromBytes returns a disk with the records of a fuzzer's input, numbered from first.
func FromBytes(first uint64, data []byte) *Disk {
	d := StartingAt(first)
	d.records = bytes.Split(data, recordSeparator)
	return d
}

// LimitAllocation fails the test if the process allocates more than limit bytes before it ends.
func LimitAllocation(t *testing.T, limit int) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	t.Cleanup(func() {
		if used := allocated() - before; used > uint64(limit) {
			t.Errorf("%d bytes were allocated, and the limit is %d", used, limit)
		}
	})
}
