package folder_test

import (
	"strings"
	"testing"
)

func TestAFolderPastThirtyTwoDeepIsSetAside(t *testing.T) {
	p, deepest := local(t), strings.Repeat("d/", 32)
	p.settings.Recursive = true
	p.write(deepest+"taken", "a")
	p.write(deepest+"d/left", "b")
	harness := p.start()
	expect(t, harness, deepest+"taken")
	if s := harness.Flow.Status(); s.SetAside != 1 || !strings.Contains(s.Error, "more than 32 folders deep") {
		t.Fatalf("%+v", s)
	}
}
