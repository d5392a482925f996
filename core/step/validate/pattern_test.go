package validate

import (
	"strings"
	"testing"
)

func FuzzPattern(f *testing.F) {
	f.Add(`^(?<a>[^\]\s\u{41}-\uD83D\uDE00]|\p{L}\Q.\E)\k<a>\cJ\b[]`)
	f.Fuzz(func(t *testing.T, source string) {
		source = strings.ToValidUTF8(source, "") // as it is after JSON
		if p, err := compilePattern(source); err == nil && p.String() != source {
			t.Errorf("it calls itself %q", p)
		}
	})
}
