package rabbitmq

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core/access"
)

func covered(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return access.Match(glob, name) })
}

func TestGlobsNeverMatchMoreThanTheirExpression(t *testing.T) {
	parts := []string{"a", "b", ".", `\.`, ".*", ".+", "^", "$", "|", "(a|b)", "[ab]", "a?", "b*", `\*`, "(?i)a", "(^a|b$)", "[^a]"}
	names := []string{""}
	for i := 0; len(names[i]) < 3; i++ {
		for _, letter := range "abA.*" {
			names = append(names, names[i]+string(letter))
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		source := ""
		for range 1 + random.IntN(5) {
			source += parts[random.IntN(len(parts))]
		}
		e, original := compile(source), regexp.MustCompile(source)
		for _, name := range names[1:] {
			if got, want := covered(e.globs, name), original.MatchString(name); got && !want || e.exact && got != want {
				t.Fatalf("%q became %q (exact: %v), which gives %v for %q", source, e.globs, e.exact, got, name)
			}
		}
	}
}
