package blocks

import "math/bits"

const wordBits = 64

// A bitmap has a bit for each unit of the file. Those beyond its end are clear.
type bitmap []uint64

// word returns the word that has a unit's bit.
func (m bitmap) word(unit int) uint64 {
	if i := unit / wordBits; i < len(m) {
		return m[i]
	}
	return 0
}

func (m *bitmap) grow(words int) {
	if words > len(*m) {
		*m = append(*m, make(bitmap, words-len(*m))...)
	}
}

func (m *bitmap) set(from, to int) {
	m.grow((to + wordBits - 1) / wordBits)
	for i := from; i < to; i++ {
		(*m)[i/wordBits] |= 1 << (i % wordBits)
	}
}

func (m *bitmap) clear(from, to int) {
	for i := from; i < to; i++ {
		(*m)[i/wordBits] &^= 1 << (i % wordBits)
	}
	*m = (*m)[:(m.end()+wordBits-1)/wordBits]
}

func (m *bitmap) add(other bitmap) {
	m.grow(len(other))
	for i, word := range other {
		(*m)[i] |= word
	}
}

// end returns the unit after the last that is set.
func (m bitmap) end() int {
	for i := len(m) - 1; i >= 0; i-- {
		if m[i] != 0 {
			return i*wordBits + bits.Len64(m[i])
		}
	}
	return 0
}
