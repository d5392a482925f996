// Package regex matches names as RabbitMQ does for permissions and policies: a
// Perl-style expression matches anywhere in a name, byte by byte. It knows
// no user and no policy. It is not API.
package regex

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

// MaxLength is the size in bytes of the longest expression.
const MaxLength = 16 << 10

// timeLimit bounds a match that has to backtrack. One that takes longer fails.
const timeLimit = 250 * time.Millisecond

// universal are the usual ways to write "any name".
var universal = []string{"", "^", ".*", "^.*", ".*$", "^.*$"}

// A Regex is safe for concurrent use. A nil one matches nothing.
type Regex struct {
	linear *regexp.Regexp
	// backtracking is only for what linear lacks: look-arounds and back-references.
	backtracking *regexp2.Regexp
}

// Compile reads an expression.
func Compile(source string) (*Regex, error) {
	if len(source) > MaxLength {
		return nil, fmt.Errorf("a regular expression may have %d KiB", MaxLength>>10)
	}
	if slices.Contains(universal, source) {
		return &Regex{}, nil
	}
	wide := widen(source)
	linear, err := regexp.Compile(wide)
	if err == nil {
		return &Regex{linear: linear}, nil
	}
	if escape := misreadEscape(source); escape != "" {
		return nil, fmt.Errorf("%.80q has %s, which is not supported here", source, escape)
	}
	backtracking, otherErr := regexp2.Compile(wide, regexp2.RE2)
	if otherErr == nil {
		backtracking.MatchTimeout = timeLimit
		return &Regex{backtracking: backtracking}, nil
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		err = errors.New(fault.Code.String())
	}
	return nil, fmt.Errorf("%.80q is not a regular expression that can be read: %w", source, err)
}

// misreadEscape returns the first of Perl's escapes that regexp2 would take for something else.
func misreadEscape(source string) string {
	for i := 0; i < len(source)-1; i++ {
		if source[i] != '\\' {
			continue
		}
		i++
		if strings.IndexByte("CEHKNQRVXghov", source[i]) >= 0 {
			return source[i-1 : i+1]
		}
	}
	return ""
}

// MatchesAll reports whether r is one of the usual ways to write "any name".
func (r *Regex) MatchesAll() bool { return r != nil && *r == Regex{} }

// Match reports whether any part of name matches.
func (r *Regex) Match(name string) bool {
	switch {
	case r == nil:
		return false
	case r.linear != nil:
		return r.linear.MatchString(widen(name))
	case r.backtracking != nil:
		matched, err := r.backtracking.MatchString(widen(name))
		return matched && err == nil
	}
	return true
}

// widen makes a character of each byte, which is how Go's expressions can match bytes.
func widen(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return text
	}
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}
