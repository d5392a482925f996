package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart has a background of its own, so it is legible even on a page whose theme is not the system's.
const chartStyle = `<style>
svg { --paper: #ffffff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --theirs: #9aa4af; }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9ea7b3; --ours: #4493f8; --theirs: #656c76; } }
text { font-family: system-ui, sans-serif; font-size: 13px; fill: var(--ink, #1f2328); }
.faint { font-size: 12px; fill: var(--faint, #59636e); }
.strong { font-size: 15px; font-weight: 600; }
.paper { fill: var(--paper, #ffffff); }
.ours { fill: var(--ours, #0969da); }
.theirs { fill: var(--theirs, #9aa4af); }
line { stroke: var(--ink, #1f2328); }
</style>`

const (
	chartWidth, chartTop, rowHeight = 900, 64, 46
	barLeft, barWidth               = 340, 310
)

// chart draws, for each record that has a charted figure and a peer, Sluice beside the best peer.
func chart(records []record) string {
	var rows strings.Builder
	y := chartTop
	for _, r := range records {
		ours := r.Results[0]
		i := slices.IndexFunc(ours.Runs[0], func(f figure) bool { return f.Name == r.Charted })
		if i < 0 || len(r.Results) < 2 {
			continue
		}
		f := ours.Runs[0][i]
		our, _, ourHigh := ours.spread(i)
		best := r.Results[1]
		for _, peer := range r.Results[2:] {
			candidate, _, _ := peer.spread(i)
			if sofar, _, _ := best.spread(i); f.advantage(candidate, sofar) > 1 {
				best = peer
			}
		}
		their, _, theirHigh := best.spread(i)
		unit := f.Name
		if !f.MoreIsBetter {
			unit += " (less is better)"
		}
		fmt.Fprintf(&rows, `<text x="16" y="%d">%s</text><text class="faint" x="16" y="%d">%s</text>`+"\n",
			y+12, html.EscapeString(r.title()), y+28, html.EscapeString(unit))
		perUnit := barWidth / max(ourHigh, theirHigh)
		bar(&rows, y, "ours", ours, i, perUnit)
		bar(&rows, y+17, "theirs", best, i, perUnit)
		fmt.Fprintf(&rows, `<text class="strong" x="%d" y="%d" text-anchor="end">%.1f×</text>`+"\n", chartWidth-16, y+21, f.advantage(our, their))
		y += rowHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%[3]s</title>
%[4]s
<rect class="paper" width="%[1]d" height="%[2]d" rx="6"/>
<text class="strong" x="16" y="26">%[3]s</text>
<text class="faint" x="16" y="44">Bars are medians, and lines run from the lowest run to the highest. Each row has its own scale, from zero. Above 1× favours Sluice.</text>
%[5]s</svg>
`, chartWidth, y, "Sluice beside the best of its peers, with persistent, confirmed messages", chartStyle, rows.String())
}

func bar(to *strings.Builder, y int, class string, r result, i int, perUnit float64) {
	median, low, high := r.spread(i)
	fmt.Fprintf(to, `<rect class="%s" x="%d" y="%d" width="%.1f" height="14"/>`, class, barLeft, y, median*perUnit)
	fmt.Fprintf(to, `<line x1="%.1f" x2="%.1f" y1="%[3]d" y2="%[3]d"/>`, barLeft+low*perUnit, barLeft+high*perUnit, y+7)
	fmt.Fprintf(to, `<text class="faint" x="%.1f" y="%d">%s %s</text>`+"\n", barLeft+high*perUnit+6, y+11, number(median), html.EscapeString(r.Broker))
}
