package main

import (
	"strings"
	"testing"
)

func TestTableGivesMediansAndRatiosThatFavourTheBetterBroker(t *testing.T) {
	run := func(rate, delay float64) []figure { return []figure{more("rate", rate), less("delay", delay)} }
	var table table
	table.add("Work",
		result{"Sluice", [][]figure{run(9000, 1), run(1000, 8), run(6000, 2)}},
		[]result{{"Other", [][]figure{run(1000, 0.5), run(3000, 1.5)}}})
	want := "| Work | rate | 6,000 (1,000 to 9,000) | Other | 2,000 (1,000 to 3,000) | 3 |\n" +
		"| Work | delay | 2 (1 to 8) | Other | 1 (0.5 to 1.5) | 0.5 |\n"
	if got := table.markdown(); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant it to end with\n%s", got, want)
	}
}
