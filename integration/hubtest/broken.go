package hubtest

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// BrokenBinary builds sluice with one text in one source file replaced, so that a test
// can show that it notices the fault. The checkout stays as it is.
func BrokenBinary(t T, file, sound, broken string) string {
	t.Helper()
	dir, source := t.TempDir(), filepath.Join(Root(t), file)
	text, err := os.ReadFile(source)
	Must(t, err)
	if count := strings.Count(string(text), sound); count != 1 {
		t.Fatalf("%s has %q %d times, want once", file, sound, count)
	}
	changed, overlay, binary := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sluice")
	WriteFile(t, changed, strings.Replace(string(text), sound, broken, 1))
	replacements, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{source: changed}})
	Must(t, err)
	WriteFile(t, overlay, string(replacements))
	cmd := exec.Command("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary, "./cmd/sluice")
	cmd.Dir = Root(t)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go build with a change in %s: %v\n%s", file, err, out)
	}
	return binary
}
