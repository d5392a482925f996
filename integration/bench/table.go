package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A figure is one number from one run. Its name ends with its unit.
type figure struct {
	Name         string  `json:"name"`
	Value        float64 `json:"value"`
	MoreIsBetter bool    `json:"more_is_better,omitempty"`
}

// more makes a figure that is better when higher, and less one that is better when lower.
func more(name string, value float64) figure { return figure{name, value, true} }
func less(name string, value float64) figure { return figure{name, value, false} }

// share makes a figure of how much of the work was done.
func share(name string, done, all int) figure {
	return more(name+", %", 100*float64(done)/float64(all))
}

func milliseconds(name string, d time.Duration) figure { return less(name+", ms", d.Seconds()*1000) }

func (f figure) String() string { return f.Name + ": " + number(f.Value) }

// A result is one broker's runs of one workload.
type result struct {
	Broker string     `json:"broker"`
	Runs   [][]figure `json:"runs"`
}

// spread returns the median, lowest and highest of each run's i-th figure.
func (r result) spread(i int) (median, low, high float64) {
	var values []float64
	for _, figures := range r.Runs {
		values = append(values, figures[i].Value)
	}
	slices.Sort(values)
	n := len(values)
	return (values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1]
}

// summary returns that median, and the same as text with its spread.
func (r result) summary(i int) (median float64, text string) {
	median, low, high := r.spread(i)
	if len(r.Runs) == 1 {
		return median, number(median)
	}
	return median, fmt.Sprintf("%s (%s to %s)", number(median), number(low), number(high))
}

func number(v float64) string {
	if v >= 100 {
		return humanize.Comma(int64(math.Round(v)))
	}
	return fmt.Sprintf("%.3g", v)
}

// ratio leaves the cell empty after a division by zero.
func ratio(v float64) string {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return ""
	}
	return number(v)
}

// advantage is how many times better ours is than theirs.
func (f figure) advantage(ours, theirs float64) float64 {
	if f.MoreIsBetter {
		return ours / theirs
	}
	return theirs / ours
}

// markdown makes a table of the comparisons with peers, and one of the growth workloads.
func markdown(records []record) string {
	var beside, growth strings.Builder
	row := func(to *strings.Builder, cells ...string) { fmt.Fprintf(to, "| %s |\n", strings.Join(cells, " | ")) }
	for _, r := range records {
		ours, others, title := r.Results[0], r.Results[1:], r.title()
		for i, f := range ours.Runs[0] {
			our, ourText := ours.summary(i)
			if len(others) == 0 {
				row(&beside, title, f.Name, ourText, "", "", "")
			}
			for _, other := range others {
				if their, theirText := other.summary(i); r.Growth {
					row(&growth, title, f.Name, ourText, theirText, ratio(their/our))
				} else {
					row(&beside, title, f.Name, ourText, other.Broker, theirText, ratio(f.advantage(our, their)))
				}
			}
		}
	}
	var tables []string
	if beside.Len() > 0 {
		tables = append(tables, "| Work | Figure | Sluice | Peer | Peer's figure | Ratio |\n|---|---|--:|---|--:|--:|\n"+beside.String())
	}
	if growth.Len() > 0 {
		tables = append(tables, "| Work | Figure | Small | Ten times as large | Factor |\n|---|---|--:|--:|--:|\n"+growth.String())
	}
	return strings.Join(tables, "\n")
}
