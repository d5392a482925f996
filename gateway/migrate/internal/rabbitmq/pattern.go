package rabbitmq

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxGlobs bounds the patterns that one expression may turn into.
const maxGlobs = 64

const maxExpression = 16 << 10

// An expression is one of RabbitMQ's regular expressions, which match anywhere in
// a name, byte by byte.
type expression struct {
	// globs, in which * is any text, match no name that the expression does not.
	globs []string
	// exact says that they also match every name that it does.
	exact bool
}

func (e expression) everything() bool { return slices.Contains(e.globs, "*") }

// widen makes a character of each byte, which is how Go's expressions can match bytes.
func widen(text string) string {
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

func compile(source string) expression {
	if len(source) > maxExpression {
		return expression{}
	}
	source = widen(source)
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return expression{}
	}
	e := expression{exact: true}
	for _, path := range e.expand(tree.Simplify()) {
		if glob, ok := e.glob(path); ok {
			e.globs = append(e.globs, glob)
		}
	}
	slices.Sort(e.globs)
	if e.globs = slices.Compact(e.globs); e.everything() {
		e.globs, e.exact = []string{"*"}, true
	}
	return e
}

// A path is one way through an expression: bytes, and these marks.
type path []rune

const (
	anyText  rune = -1 - iota // .*
	someText                  // .+
	start
	end
)

// expand lists the ways through an expression, leaving out those that no glob can follow.
func (e *expression) expand(re *syntax.Regexp) []path {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return []path{nil}
	case syntax.OpBeginText:
		return []path{{start}}
	case syntax.OpEndText:
		return []path{{end}}
	case syntax.OpCapture:
		return e.expand(re.Sub[0])
	case syntax.OpLiteral:
		paths := []path{nil}
		for _, r := range re.Rune {
			choices := []path{{r}}
			if re.Flags&syntax.FoldCase != 0 && r < utf8.RuneSelf && unicode.IsLetter(r) {
				choices = []path{{unicode.ToLower(r)}, {unicode.ToUpper(r)}}
			} else if re.Flags&syntax.FoldCase != 0 && r >= utf8.RuneSelf {
				e.exact, choices = false, nil
			}
			paths = e.join(paths, choices)
		}
		return paths
	case syntax.OpCharClass:
		var paths []path
		for bounds := range slices.Chunk(re.Rune, 2) {
			for r := bounds[0]; r <= bounds[1] && len(paths) <= maxGlobs; r++ {
				paths = append(paths, path{r})
			}
		}
		return e.bound(paths)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		// A lone dot is nearly always meant as itself.
		e.exact = false
		return []path{{'.'}}
	case syntax.OpConcat:
		paths := []path{nil}
		for _, sub := range re.Sub {
			paths = e.join(paths, e.expand(sub))
		}
		return paths
	case syntax.OpAlternate:
		var paths []path
		for _, sub := range re.Sub {
			paths = append(paths, e.expand(sub)...)
		}
		return e.bound(paths)
	case syntax.OpQuest:
		return e.bound(append(e.expand(re.Sub[0]), nil))
	case syntax.OpStar, syntax.OpPlus:
		// RabbitMQ strips line breaks from names, so a dot is any of their bytes.
		if op := re.Sub[0].Op; op == syntax.OpAnyChar || op == syntax.OpAnyCharNotNL {
			if re.Op == syntax.OpPlus {
				return []path{{someText}}
			}
			return []path{{anyText}}
		}
	}
	e.exact = false
	return nil
}

func (e *expression) join(heads, tails []path) []path {
	var paths []path
	for _, head := range heads {
		for _, tail := range tails {
			paths = append(paths, slices.Concat(head, tail))
		}
	}
	return e.bound(paths)
}

func (e *expression) bound(paths []path) []path {
	if len(paths) > maxGlobs {
		e.exact = false
		return nil
	}
	return paths
}

func (e *expression) glob(p path) (string, bool) {
	if len(p) == 0 || p[0] != start {
		p = slices.Concat(path{anyText}, p)
	} else {
		p = p[1:]
	}
	if last := len(p) - 1; last < 0 || p[last] != end {
		p = slices.Concat(p, path{anyText})
	} else {
		p = p[:last]
	}
	var glob []byte
	needsText := 0
	for _, r := range p {
		switch {
		case r == anyText || r == someText:
			if r == someText {
				needsText++
			}
			if len(glob) == 0 || glob[len(glob)-1] != '*' {
				glob = append(glob, '*')
			}
		case r < 0 || r == '*' || r > 0xff:
			e.exact = false
			return "", false
		default:
			glob = append(glob, byte(r))
		}
	}
	// No name is empty, so .+ alone is every name. Beside other text, * would let in more.
	if needsText > 1 || needsText == 1 && string(glob) != "*" || !utf8.Valid(glob) {
		e.exact = false
		return "", false
	}
	return string(glob), len(glob) > 0
}

// mayOverlap is false only if no name can match both.
func (e expression) mayOverlap(other expression) bool {
	if !e.exact || !other.exact {
		return true
	}
	ends := func(glob string) (head, tail string) {
		parts := strings.Split(glob, "*")
		return parts[0], parts[len(parts)-1]
	}
	for _, a := range e.globs {
		for _, b := range other.globs {
			headA, tailA := ends(a)
			headB, tailB := ends(b)
			if (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) && (strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA)) {
				return true
			}
		}
	}
	return false
}
