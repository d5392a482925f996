package nameindex_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/core/internal/nameindex"
)

func TestAPageHasTheNamesThatExistInOrder(t *testing.T) {
	random, exists := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
	index := nameindex.Index{Exists: func(name string) bool { return exists[name] }}
	for step := range 20_000 {
		name := strconv.Itoa(random.IntN(3000))
		if random.IntN(3) == 0 {
			delete(exists, name)
		} else {
			exists[name] = true
			index.Add(name)
		}
		if step%4000 > 100 {
			continue // long runs of changes with no list between them
		}
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(exists)), func(each string) bool { return each <= name })
		if got := index.After(name, 50); !slices.Equal(got, want[:min(50, len(want))]) {
			t.Fatalf("step %d, after %s: got %v", step, name, got)
		}
	}
}
