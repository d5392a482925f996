package folder

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

// A filter says which names the settings ask for.
type filter struct {
	pattern, exclude []string
	marker           string
}

func (s *Settings) filter() filter {
	return filter{pattern: ignoringCase(s.Pattern), exclude: ignoringCase(s.Exclude), marker: s.Marker}
}

func (f filter) excludes(name string) bool { return matchAny(f.exclude, name) }

func (f filter) wants(name string) bool {
	if f.excludes(name) || f.marker != "" && strings.HasSuffix(name, f.marker) {
		return false
	}
	// As in a shell, a leading dot must be asked for. Uploaders hide unfinished files so.
	if hidden(name) {
		return slices.ContainsFunc(f.pattern, func(glob string) bool { return hidden(glob) && match(glob, name) })
	}
	return len(f.pattern) == 0 || matchAny(f.pattern, name)
}

func hidden(name string) bool { return strings.HasPrefix(path.Base(name), ".") }

func matchAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return match(glob, name) })
}

func match(glob, name string) bool {
	if !strings.Contains(glob, "/") {
		name = path.Base(name)
	}
	matched, _ := path.Match(glob, name) // Check has refused bad globs
	return matched
}

// ignoringCase returns globs in which each letter stands for its other cases too,
// unless it is in brackets or follows a backslash.
func ignoringCase(globs []string) (folded []string) {
	for _, glob := range globs {
		var b strings.Builder
		var escaped, inBrackets bool
		for _, r := range glob {
			switch {
			case escaped:
				escaped = false
			case r == '\\':
				escaped = true
			case r == '[' || r == ']':
				inBrackets = r == '['
			case !inBrackets && unicode.SimpleFold(r) != r:
				b.WriteString("[" + string(r))
				for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
					b.WriteRune(other)
				}
				r = ']'
			}
			b.WriteRune(r)
		}
		folded = append(folded, b.String())
	}
	return folded
}
