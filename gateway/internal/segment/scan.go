package segment

import (
	"os"
	"time"
)

// A Gap is a run of records that are damaged or missing.
type Gap struct {
	First, Last uint64
	// Before is when the next sound record was written, or zero if there is none.
	Before time.Time
}

// Scan passes on, in order, every sound record that is needed from a folder that is not
// open, and returns the gaps between them. A torn last write is no gap. It changes nothing.
func Scan(dir string, known Known, each func(seq uint64, record []byte) error) (gaps []Gap, err error) {
	needed, _, err := list(dir, known.Floor)
	if err != nil {
		return nil, err
	}
	next, confirmed := known.Floor, known.Confirmed
	if len(needed) > 0 {
		end, err := examine(dir, needed[len(needed)-1], known.Floor)
		if err != nil {
			return nil, err
		}
		confirmed = max(confirmed, end.synced)
		if next == 0 {
			next = needed[0].first
		}
	}
	for _, n := range needed {
		data, err := os.ReadFile(n.in(dir))
		if err != nil {
			return nil, err
		}
		for _, r := range salvage(data, n.stamp) {
			switch {
			case r.seq < next:
				continue
			case r.seq > next && next > confirmed:
				return gaps, nil
			case r.seq > next:
				gaps = append(gaps, Gap{next, r.seq - 1, time.UnixMilli(r.millis)})
			}
			if err := each(r.seq, r.content); err != nil {
				return nil, err
			}
			next = r.seq + 1
		}
	}
	if next != 0 && next <= confirmed {
		gaps = append(gaps, Gap{First: next, Last: confirmed})
	}
	return gaps, nil
}

// Empty reports whether a folder has no file of records.
func Empty(dir string) (bool, error) {
	needed, _, err := list(dir, 0)
	return len(needed) == 0, err
}
