package policy

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
)

// A patternIndex finds the patterns that match a name without trying them all. It files
// each under its ends: the text before its first star, and the text after its last.
type patternIndex struct {
	byEnds map[patternEnds][]string
	// shapes has each pair of lengths that those ends have. A look-up tries every one.
	shapes []patternShape
}

type patternEnds struct{ prefix, suffix string }

type patternShape struct{ prefix, suffix, patterns int }

func endsOf(pattern string) patternEnds {
	return patternEnds{pattern[:strings.IndexByte(pattern, '*')], pattern[strings.LastIndexByte(pattern, '*')+1:]}
}

// set puts a pattern in the index, or takes it out.
func (x *patternIndex) set(pattern string, present bool) {
	ends := endsOf(pattern)
	at := slices.Index(x.byEnds[ends], pattern)
	switch {
	case present && at < 0:
		if x.byEnds == nil {
			x.byEnds = map[patternEnds][]string{}
		}
		x.byEnds[ends] = append(x.byEnds[ends], pattern)
		x.count(ends, 1)
	case !present && at >= 0:
		x.byEnds[ends] = slices.Delete(x.byEnds[ends], at, at+1)
		if len(x.byEnds[ends]) == 0 {
			delete(x.byEnds, ends)
		}
		x.count(ends, -1)
	}
}

func (x *patternIndex) count(ends patternEnds, n int) {
	i := slices.IndexFunc(x.shapes, func(s patternShape) bool { return s.prefix == len(ends.prefix) && s.suffix == len(ends.suffix) })
	if i < 0 {
		i, x.shapes = len(x.shapes), append(x.shapes, patternShape{prefix: len(ends.prefix), suffix: len(ends.suffix)})
	}
	x.shapes[i].patterns += n
	if x.shapes[i].patterns == 0 {
		x.shapes = slices.Delete(x.shapes, i, i+1)
	}
}

// matching yields the patterns that match a name, longest first.
func (x *patternIndex) matching(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if len(x.shapes) == 0 {
			return
		}
		for _, pattern := range x.appendMatching(make([]string, 0, 4), name) {
			if !yield(pattern) {
				return
			}
		}
	}
}

func (x *patternIndex) appendMatching(found []string, name string) []string {
	for _, shape := range x.shapes {
		if shape.prefix+shape.suffix > len(name) {
			continue
		}
		for _, pattern := range x.byEnds[patternEnds{name[:shape.prefix], name[len(name)-shape.suffix:]}] {
			if access.Match(pattern, name) {
				found = append(found, pattern)
			}
		}
	}
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return found
}
