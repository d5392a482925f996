package disk

import (
	"iter"
	"os"
	"sync"
)

const (
	// Stretches that are closer than half their size, or than nearGap, are read with one call, of up to mostAtOnce bytes.
	nearGap, mostAtOnce = 256, 256 << 10
	pageSize            = 4 << 10
)

// A Stretch is some bytes of a file.
type Stretch struct {
	At   int64
	Into []byte
}

func (s Stretch) end() int64 { return s.At + int64(len(s.Into)) }

var scratch = sync.Pool{New: func() any { return new([mostAtOnce]byte) }}

// ReadScattered fills stretches that are in order, and reads little else. The disk is asked for all of them at once.
func ReadScattered(file *os.File, stretches []Stretch) error {
	for run := range runs(stretches, func(Stretch, int64) int64 { return pageSize }) {
		startReading(file, run[0].At, run[len(run)-1].end()-run[0].At)
	}
	buffer := scratch.Get().(*[mostAtOnce]byte)
	defer scratch.Put(buffer)
	near := func(next Stretch, from int64) int64 {
		if next.end()-from > mostAtOnce {
			return -1
		}
		return max(int64(len(next.Into))/2, nearGap)
	}
	for run := range runs(stretches, near) {
		from, into := run[0].At, run[0].Into
		if len(run) > 1 {
			into = buffer[:run[len(run)-1].end()-from]
		}
		if _, err := file.ReadAt(into, from); err != nil {
			return err
		}
		for i := 0; len(run) > 1 && i < len(run); i++ {
			copy(run[i].Into, into[run[i].At-from:])
		}
	}
	return nil
}

// runs divides stretches wherever the gap before one is more than allowed, in a run that began at from.
func runs(stretches []Stretch, allowed func(next Stretch, from int64) int64) iter.Seq[[]Stretch] {
	return func(yield func([]Stretch) bool) {
		for len(stretches) > 0 {
			n := 1
			for n < len(stretches) && stretches[n].At-stretches[n-1].end() <= allowed(stretches[n], stretches[0].At) {
				n++
			}
			if !yield(stretches[:n]) {
				return
			}
			stretches = stretches[n:]
		}
	}
}
