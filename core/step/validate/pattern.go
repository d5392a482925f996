package validate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPattern = 1 << 20
	// matchTime bounds one match of a pattern that has to backtrack.
	matchTime = time.Second
)

// A pattern is an ECMAScript regular expression with the flag u, as JSON Schema asks.
type pattern struct {
	source string
	linear *regexp.Regexp
	// backtracking is only for what linear lacks, such as look-arounds and back-references.
	backtracking *regexp2.Regexp
}

func compilePattern(source string) (jsonschema.Regexp, error) {
	if len(source) > maxPattern {
		return nil, fmt.Errorf("a pattern may have %d MiB", maxPattern>>20)
	}
	text, err := translate(source, false)
	if err != nil {
		return nil, err
	}
	p := &pattern{source: source}
	p.linear, err = regexp.Compile(text)
	if err == nil {
		return p, nil
	}
	text, _ = translate(source, true) // it fails for both engines or for neither
	p.backtracking, err = regexp2.Compile(text, regexp2.ECMAScript|regexp2.Unicode|regexp2.RE2)
	if err != nil {
		// The engine's own words quote the translation.
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "error parsing regexp: "), " in `")
		return nil, errors.New(cause)
	}
	p.backtracking.MatchTimeout = matchTime
	return p, nil
}

func (p *pattern) String() string { return p.source }

// MatchString panics when it runs out of time. The validator has no other way to hear
// of that, and "no match" would let a body pass under not or patternProperties.
func (p *pattern) MatchString(text string) bool {
	if p.linear != nil {
		return p.linear.MatchString(text)
	}
	matched, err := p.backtracking.MatchString(text)
	if err != nil {
		panic(fmt.Errorf("the pattern %.100q takes more than %v on one of its texts", p.source, matchTime))
	}
	return matched
}

// The insides of character classes.
const (
	everything = "\\x00-\U0010FFFF"
	lineEnds   = "\\n\\r\u2028\u2029"
	spaces     = "\\t-\\r \u00A0\u1680\u2000-\u200A\u2028\u2029\u202F\u205F\u3000\uFEFF"
	nonSpaces  = "\\x00-\\x08\\x0E-\\x1F!-\u009F\u00A1-\u167F\u1681-\u1FFF\u200B-\u2027\u202A-\u202E\u2030-\u205E\u2060-\u2FFF\u3001-\uFEFE\uFF00-\U0010FFFF"
)

const (
	escapeToken = `\\(?:u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|u[[:xdigit:]]{4}|[ux]\{[[:xdigit:]]{1,6}\}|x[[:xdigit:]]{2}|` +
		`c[A-Za-z]|[pP]\{[\w=]{1,64}\}|k<[^<>]*>|Q.*?(?:\\E|$)|.)`
	// A ] that opens a class is a member if the class would otherwise leave a lone ] behind.
	classToken = `\[\^?(?:\](?:\\.|[^\\\[\]])*\]|(?:\[:\^?[a-z]+:\]|\\.|[^\\\]])*(?:\]|\\?$))`
)

var (
	outerTokens = regexp.MustCompile(`(?s)` + escapeToken + `|` + classToken + `|\(\?P?<[^=!<>][^<>]*>|\(\??|\.`)
	innerTokens = regexp.MustCompile(`(?s)` + escapeToken + `|\[:\^?[a-z]+:\]|[\[\]]`)
	dotAll      = regexp.MustCompile(`\(\?[imU]*s`)
)

// A translator spells out what an engine reads otherwise than ECMAScript does. What
// ECMAScript forbids and Go defines, such as [[:alpha:]], \z and (?i), keeps Go's meaning.
type translator struct {
	backtracking bool
	dotAll       bool
	groups       int
	named        map[string]int
	err          error
}

func translate(source string, backtracking bool) (string, error) {
	t := &translator{backtracking: backtracking, dotAll: dotAll.MatchString(source), named: map[string]int{}}
	text := outerTokens.ReplaceAllStringFunc(source, t.outer)
	return text, t.err
}

// outer rewrites a token outside a character class.
func (t *translator) outer(token string) string {
	switch {
	case token == "(?", token == "." && t.dotAll:
		return token
	case token == ".":
		return "[^" + lineEnds + "]"
	case token[0] == '(':
		// regexp2 would number the named groups after the others.
		t.groups++
		_, name, _ := strings.Cut(token, "<")
		t.named[name] = t.groups
		return "("
	case strings.HasPrefix(token, `\k<`) && t.named[token[3:]] > 0:
		return fmt.Sprintf(`(?:\%d)`, t.named[token[3:]])
	case token == "[]":
		return "[^" + everything + "]"
	case token == "[^]":
		return "[" + everything + "]"
	case token[0] == '[' && !strings.HasSuffix(token[1:], "]"):
		return token // the engine says that it is not closed
	case token[0] == '[':
		return "[" + innerTokens.ReplaceAllStringFunc(token[1:len(token)-1], t.inner) + "]"
	case token == `\s`, token == `\S`:
		return "[" + t.inner(token) + "]"
	case token == `\b` && t.backtracking: // regexp2's own counts every letter of Unicode
		return `(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))`
	case token == `\B` && t.backtracking:
		return `(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))`
	case strings.Contains("AbBz", token[1:]):
		return token
	case token[1] == 'Q':
		return regexp.QuoteMeta(strings.TrimSuffix(token[2:], `\E`))
	}
	return t.escape(token)
}

// inner rewrites a token inside a character class.
func (t *translator) inner(token string) string {
	switch token {
	case `\s`:
		return spaces
	case `\S`:
		return nonSpaces
	case `\b`:
		return t.character('\b')
	case "[", "]":
		return t.character(rune(token[0]))
	}
	if token[0] == '[' {
		return token
	}
	return t.escape(token)
}

func (t *translator) escape(token string) string {
	letter, rest := []rune(token)[1], token[2:]
	switch {
	case letter > unicode.MaxASCII, !unicode.IsLetter(letter) && !unicode.IsDigit(letter):
		return t.character(letter)
	case letter == 'c' && rest != "":
		return t.character(rune(rest[0] % 32))
	case (letter == 'u' || letter == 'x') && rest != "":
		first, second, pair := strings.Cut(rest, `\u`)
		if pair {
			return t.character(utf16.DecodeRune(hexRune(first), hexRune(second)))
		}
		return t.character(hexRune(first))
	case (letter == 'p' || letter == 'P') && rest != "":
		name := rest[1 : len(rest)-1]
		for _, key := range []string{"General_Category=", "gc=", "Script=", "sc="} {
			name = strings.TrimPrefix(name, key)
		}
		return token[:2] + "{" + cmp.Or(unicode.CategoryAliases[name], name) + "}"
	case !strings.ContainsRune("0123456789adDfnpPrtvwW", letter):
		t.err = cmp.Or(t.err, fmt.Errorf("%s: %.20s", syntax.ErrInvalidEscape, token))
	}
	return token
}

func hexRune(digits string) rune {
	n, _ := strconv.ParseInt(strings.Trim(digits, "{}"), 16, 32) // escapeToken has counted the digits
	return rune(n)
}

func (t *translator) character(r rune) string {
	if t.backtracking {
		return fmt.Sprintf(`\u{%X}`, r)
	}
	return fmt.Sprintf(`\x{%X}`, r)
}
