package memory

// grain is the unit in which a Meter counts, so that small changes cost nothing.
const grain = 64 << 10

// A Meter counts in a budget what one holder has. Its calls must not overlap.
type Meter struct {
	budget  *Budget
	counted int64
}

// Meter returns a meter at zero. Set it to zero again in the end.
func (b *Budget) Meter() Meter { return Meter{budget: b} }

// Set says how many bytes the holder now has.
func (m *Meter) Set(size int64) {
	size -= size % grain
	if size != m.counted {
		m.budget.Add(size - m.counted)
		m.counted = size
	}
}
