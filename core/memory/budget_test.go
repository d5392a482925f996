package memory_test

import (
	"testing"

	"github.com/sluicemq/sluice/core/memory"
)

func budgetOf(limit int64) *memory.Budget {
	b := new(memory.Budget)
	b.SetLimit(limit)
	return b
}

func TestCachesAreAskedToShedOnlyOverTheLimit(t *testing.T) {
	b := budgetOf(100)
	asked := 0
	remove := b.OnPressure(func() { asked++ })
	for _, step := range []struct {
		name   string
		do     func()
		asked  int
		excess int64
	}{
		{"up to the limit", func() { b.Add(100) }, 0, 0},
		{"past it", func() { b.Add(20) }, 1, 20},
		{"giving back", func() { b.Add(-10) }, 1, 10},
		{"a lower limit", func() { b.SetLimit(50) }, 2, 60},
		{"a higher limit", func() { b.SetLimit(200) }, 2, -90},
		{"a cache that is gone", func() { remove(); b.Add(100) }, 2, 10},
	} {
		step.do()
		if asked != step.asked || b.Excess() != step.excess {
			t.Fatalf("%s: asked %d times with an excess of %d, want %d and %d", step.name, asked, b.Excess(), step.asked, step.excess)
		}
	}
}

func TestACacheThatShedsEnoughSparesTheOthers(t *testing.T) {
	b := budgetOf(100)
	b.OnPressure(func() { b.Add(-b.Excess()) })
	b.OnPressure(func() { t.Error("the second cache was asked too") })
	b.Add(150)
	if b.Used() != 100 {
		t.Errorf("%d bytes are used, want 100", b.Used())
	}
}
