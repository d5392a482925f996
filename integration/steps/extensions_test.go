package steps

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var (
	seeds     = flag.Int("seeds", 3, "how many seeds the test of the extensions runs")
	firstSeed = flag.Uint64("seed", 0, "the first of them")
)

// The seed fixes which extensions are on, when they are switched, and what is sent.
func TestThePromisesHoldUnderAnyCombinationOfExtensions(t *testing.T) {
	for i := range uint64(*seeds) {
		t.Run(fmt.Sprint(*firstSeed+i), func(t *testing.T) {
			t.Parallel()
			if broken := newWorld(t, *firstSeed+i).try(func(w *world) { w.wander(150) }); broken != "" {
				t.Fatal(broken)
			}
		})
	}
}

// Each hub here is configured otherwise than the model believes.
func TestABrokenPromiseIsNoticed(t *testing.T) {
	for name, fault := range map[string]struct{ pattern, replacement, noticed string }{
		"stored in clear": {`encrypt: \w+`, "encrypt: off", "in clear"},
		"not validated":   {`"integer"`, `["integer", "string"]`, "was accepted"},
		"not transformed": {`\.seen = true`, ".", "gave"},
		"delivered twice": {`\.seen = true`, "(.seen = true) | (., .)", "gave"},
		"lost":            {`\.seen = true`, "select(.n > 1) | .seen = true", "gave"},
		"not audited":     {`audit: \{for: 1h\}, `, "", "audit"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 1)
			w.sabotage = func(config string) string {
				return regexp.MustCompile(fault.pattern).ReplaceAllString(config, fault.replacement)
			}
			jobs := w.places[0]
			jobs.extensions = extensions{key: "a", validate: "refuse", transform: true, audit: true}
			broken := w.try(func(w *world) {
				for _, valid := range []bool{true, false, true} {
					w.send(jobs, letter{sender: "ann", valid: valid})
				}
			})
			if !strings.Contains(broken, fault.noticed) {
				t.Errorf("the test says %q, want %q", broken, fault.noticed)
			}
		})
	}
}
