package manage

import (
	"iter"
	"time"
)

// Lengths are the recent samples of a backlog.
type Lengths struct {
	state *samples
	of    subject
}

// A Length is a backlog at one time, without its delayed messages.
type Length struct {
	At                    time.Time
	Ready, Unacknowledged int
}

func lengthOf(at time.Time, p point) Length { return Length{at, int(p.ready), int(p.unacknowledged)} }

// NodeLengths returns those of all the virtual hosts that this node serves, added up.
func (o *Operator) NodeLengths() (Lengths, error) {
	return Lengths{o.manager.sampler.current(), subject{}}, o.needMonitor()
}

// All yields them, the latest first.
func (l Lengths) All() iter.Seq[Length] {
	return func(yield func(Length) bool) {
		for at, p := range l.state.history(l.of) {
			if !yield(lengthOf(at, p)) {
				return
			}
		}
	}
}

// Growth returns by how many messages a second the backlog has grown between the last two samples.
func (l Lengths) Growth() (ready, unacknowledged float64) {
	times := l.state.times
	if len(times) < 2 {
		return 0, 0
	}
	was, is := lengthOf(times[len(times)-2], l.state.previous[l.of]), lengthOf(times[len(times)-1], l.state.latest[l.of])
	seconds := max(is.At.Sub(was.At), time.Millisecond).Seconds()
	return float64(is.Ready-was.Ready) / seconds, float64(is.Unacknowledged-was.Unacknowledged) / seconds
}
