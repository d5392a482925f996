package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A figure is one number from one run. Its name ends with its unit.
type figure struct {
	name         string
	value        float64
	moreIsBetter bool
}

// more makes a figure that is better when higher, and less one that is better when lower.
func more(name string, value float64) figure { return figure{name, value, true} }
func less(name string, value float64) figure { return figure{name, value, false} }

func (f figure) String() string { return f.name + ": " + number(f.value) }

// A result is one broker's runs of one workload.
type result struct {
	broker string
	runs   [][]figure
}

// summary returns the median of each run's i-th figure, and that as text with its spread.
func (r result) summary(i int) (median float64, text string) {
	var values []float64
	for _, figures := range r.runs {
		values = append(values, figures[i].value)
	}
	slices.Sort(values)
	n := len(values)
	median = (values[(n-1)/2] + values[n/2]) / 2
	if n == 1 {
		return median, number(median)
	}
	return median, fmt.Sprintf("%s (%s to %s)", number(median), number(values[0]), number(values[n-1]))
}

func number(v float64) string {
	if v >= 100 {
		return humanize.Comma(int64(math.Round(v)))
	}
	return fmt.Sprintf("%.3g", v)
}

type table struct{ rows [][]string }

// add makes a row for each figure and peer.
func (t *table) add(title string, ours result, peers []result) {
	for i, f := range ours.runs[0] {
		our, ourText := ours.summary(i)
		if len(peers) == 0 {
			t.rows = append(t.rows, []string{title, f.name, ourText, "", "", ""})
		}
		for _, peer := range peers {
			their, theirText := peer.summary(i)
			ratio := their / our
			if f.moreIsBetter {
				ratio = our / their
			}
			t.rows = append(t.rows, []string{title, f.name, ourText, peer.broker, theirText, number(ratio)})
		}
	}
}

func (t *table) markdown() string {
	var text strings.Builder
	text.WriteString("| Work | Figure | Sluice | Peer | Peer's figure | Ratio |\n|---|---|--:|---|--:|--:|\n")
	for _, row := range t.rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	return text.String()
}
