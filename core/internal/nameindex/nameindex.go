// Package nameindex keeps names in order, for lists that are read a page at a time.
package nameindex

import "slices"

// An Index lists names in order. Adding one takes constant time on average, and
// nothing has to be removed: a name that no longer Exists is left out.
type Index struct {
	Exists func(name string) bool

	sorted    []string
	added     []string // since the last merge
	unchecked int      // names added since those that no longer exist were dropped
}

// Add puts a name in the index, whether or not it is there already.
func (x *Index) Add(name string) {
	if len(x.added) > len(x.sorted)+1024 {
		x.merge()
	}
	x.added = append(x.added, name)
}

// After returns up to limit names that come after the given one.
func (x *Index) After(name string, limit int) (names []string) {
	if len(x.added) > 0 {
		x.merge()
	}
	i, found := slices.BinarySearch(x.sorted, name)
	if found {
		i++
	}
	for ; i < len(x.sorted) && len(names) < limit; i++ {
		if x.Exists(x.sorted[i]) {
			names = append(names, x.sorted[i])
		}
	}
	return names
}

// merge sorts in what has been added. It asks whether the older names exist only once
// they may have doubled, so that a list between two changes costs no look-up for each.
func (x *Index) merge() {
	slices.Sort(x.added)
	x.unchecked += len(x.added)
	merged, old := make([]string, 0, len(x.sorted)+len(x.added)), x.sorted
	for _, name := range slices.Compact(x.added) {
		i, found := slices.BinarySearch(old, name)
		merged, old = append(merged, old[:i]...), old[i:]
		if !found {
			merged = append(merged, name)
		}
	}
	x.sorted, x.added = append(merged, old...), nil
	if x.unchecked > len(x.sorted)/2 {
		x.sorted, x.unchecked = slices.DeleteFunc(x.sorted, func(name string) bool { return !x.Exists(name) }), 0
	}
}
