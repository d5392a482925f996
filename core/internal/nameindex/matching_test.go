package nameindex

import (
	"fmt"
	"slices"
	"testing"
)

func TestMatchingFindsSortedAndNewNamesThatExist(t *testing.T) {
	x := Index{Exists: func(name string) bool { return name != "n12.gone" }}
	for n := range 2000 {
		x.Add(fmt.Sprintf("n%d.in", n))
	}
	x.Matching("*")
	for _, name := range []string{"n12.out", "n12.gone", "n12.in"} {
		x.Add(name)
	}
	for pattern, want := range map[string][]string{"n12.*": {"n12.in", "n12.out"}, "*1999.in": {"n1999.in"}, "z*": nil} {
		if got := x.Matching(pattern); !slices.Equal(got, want) {
			t.Errorf("%s matches %q, want %q", pattern, got, want)
		}
	}
}
