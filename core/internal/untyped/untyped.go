// Package untyped reads the number or boolean that text with no type spells, so
// that selectors and header bindings agree on it. It is not API.
package untyped

import (
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// maxLength is above the longest float64 written without an exponent.
const maxLength = 400

// Read returns the integer, floating-point number or boolean that text spells,
// or null. Numbers are decimal, so 010 is ten.
func Read(text string) message.Value {
	switch {
	case strings.EqualFold(text, "true"):
		return message.Bool(true)
	case strings.EqualFold(text, "false"):
		return message.Bool(false)
	case len(text) > maxLength:
		return message.Value{}
	}
	// strconv allocates each error, so it sees only text that is well formed.
	whole, rest := cutDigits(cutSign(text))
	if whole != "" && rest == "" && fitsInt64(whole, text[0] == '-') {
		n, _ := strconv.ParseInt(text, 10, 64)
		return message.Int(n)
	}
	var fraction string
	if after, ok := strings.CutPrefix(rest, "."); ok {
		fraction, rest = cutDigits(after)
	}
	if rest != "" && (rest[0] == 'e' || rest[0] == 'E') {
		if exponent, after := cutDigits(cutSign(rest[1:])); exponent != "" {
			rest = after
		}
	}
	if rest != "" || whole == "" && fraction == "" {
		return message.Value{}
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return message.Value{}
	}
	return message.Float(f)
}

func cutSign(text string) string {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:]
	}
	return text
}

func cutDigits(text string) (digits, rest string) {
	i := 0
	for i < len(text) && text[i] >= '0' && text[i] <= '9' {
		i++
	}
	return text[:i], text[i:]
}

func fitsInt64(digits string, negative bool) bool {
	limit := "9223372036854775807"
	if negative {
		limit = "9223372036854775808"
	}
	digits = strings.TrimLeft(digits, "0")
	return len(digits) < len(limit) || len(digits) == len(limit) && digits <= limit
}
