package policy

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/access"
)

func TestThePatternIndexFindsWhatTryingEachPatternWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	text := func(letters string) (s string) {
		for range random.IntN(4) {
			s += string(letters[random.IntN(len(letters))])
		}
		return s
	}
	var index patternIndex
	all := map[string]bool{}
	for range 2000 {
		pattern, name := text("ab")+"*"+text("ab*"), text("ab")+text("ab")
		all[pattern] = random.IntN(3) == 0
		index.set(pattern, all[pattern])
		want := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
		want = slices.DeleteFunc(want, func(p string) bool { return !all[p] || !access.Match(p, name) })
		if got := slices.Collect(index.matching(name)); !slices.Equal(got, want) {
			t.Fatalf("%q matches %q, want %q", name, got, want)
		}
	}
}

func TestALookUpAmongManyPatternsTriesFewAndAllocatesNothing(t *testing.T) {
	var index patternIndex
	for n := range 20_000 {
		index.set(fmt.Sprintf("tenant%d.*", n), true)
	}
	if len(index.shapes) != 5 || len(index.byEnds) != 20_000 {
		t.Errorf("a look-up tries %d shapes, among %d pairs of ends", len(index.shapes), len(index.byEnds))
	}
	matches := 0
	allocations := testing.AllocsPerRun(1, func() {
		matches = 0
		for range index.matching("tenant7.orders") {
			matches++
		}
	})
	if matches != 1 || allocations != 0 {
		t.Errorf("%d matches and %v allocations", matches, allocations)
	}
}
