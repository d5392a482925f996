// Package oneline makes text safe for a header of HTTP or of a mail. It is not API.
package oneline

import (
	"strings"
	"unicode"
)

// Of returns text as valid UTF-8, trimmed, with a space for each control character.
func Of(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}
