package nameindex

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
)

// maxUnsorted is how many added names Matching looks through, rather than sort them in.
const maxUnsorted = 512

// Matching returns the names that match a pattern. It tries only those that start as the pattern does.
func (x *Index) Matching(pattern string) (names []string) {
	if len(x.added) > maxUnsorted {
		x.merge()
	}
	prefix, _, _ := strings.Cut(pattern, "*")
	start, _ := slices.BinarySearch(x.sorted, prefix)
	end := start
	for end < len(x.sorted) && strings.HasPrefix(x.sorted[end], prefix) {
		end++
	}
	for _, part := range [][]string{x.sorted[start:end], x.added} {
		for _, name := range part {
			if access.Match(pattern, name) && x.Exists(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
