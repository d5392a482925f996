package metrics

import (
	"bufio"
	"strings"
	"testing"
)

func TestNamesThatDifferOnlyInInvalidUTF8MakeOneSeries(t *testing.T) {
	var queues table
	for i, name := range []string{"a\xff", "a\xfe", "two\nlines"} {
		queues.row("name", name).add("sent_total", "Help.", float64(i)*1e6)
	}
	var page strings.Builder
	w := bufio.NewWriter(&page)
	queues.write(w)
	const want = "# HELP sluice_sent_total Help.\n# TYPE sluice_sent_total counter\n" +
		"sluice_sent_total{name=\"a\uFFFD\"} 0\nsluice_sent_total{name=\"two\\nlines\"} 2e+06\n"
	if err := w.Flush(); err != nil || page.String() != want {
		t.Errorf("the page is %q, %v", page.String(), err)
	}
}
