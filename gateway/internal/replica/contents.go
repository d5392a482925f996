package replica

import "fmt"

// A span is the numbers from first to last. It is empty if last is the lower.
type span struct{ first, last uint64 }

func (s span) describe(one, many string) string {
	if s.first == s.last {
		return fmt.Sprintf("%s %d is", one, s.first)
	}
	return fmt.Sprintf("%s %d to %d are", many, s.first, s.last)
}

// contents are the numbers of the sound records in some block files.
type contents struct {
	runs     []span // rising, with gaps between them
	repeated uint64 // the highest that came out of order
	torn     bool   // the last file ends in something else
}

func (c *contents) last() uint64 {
	if len(c.runs) == 0 {
		return 0
	}
	return c.runs[len(c.runs)-1].last
}

func (c *contents) add(seq uint64) {
	switch last := c.last(); {
	case seq <= last:
		c.repeated = max(c.repeated, seq)
	case last > 0 && seq == last+1:
		c.extend(seq)
	default:
		c.runs = append(c.runs, span{seq, seq})
	}
}

// extend lets the last run go on to seq.
func (c *contents) extend(seq uint64) { c.runs[len(c.runs)-1].last = max(seq, c.last()) }

func (c *contents) count(from uint64) (n uint64) {
	for _, run := range c.runs {
		if run.last >= from {
			n += run.last + 1 - max(run.first, from)
		}
	}
	return n
}

func (c *contents) lacks(needed span) (gaps []span) {
	next := needed.first
	for _, run := range c.runs {
		if next < run.first && next <= needed.last {
			gaps = append(gaps, span{next, min(run.first-1, needed.last)})
		}
		next = max(next, run.last+1)
	}
	if next <= needed.last {
		gaps = append(gaps, span{next, needed.last})
	}
	return gaps
}
