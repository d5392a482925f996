package metrics

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A table has a row for each thing of one kind, and a column for each of its metrics. The format wants a
// metric's lines together, so the numbers are collected row by row and then written column by column.
// A row takes little more memory than its labels and its numbers; the text is never held.
type table struct {
	prefix  string // of the metrics' names; sluice_ if empty
	columns []column
	rows    []*row
	labels  map[string]bool
}

type column struct{ name, help string }

// A row must be given its values in the order of the others. It may lack the last ones.
type row struct {
	table  *table
	labels string
	values []float64
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`)

// row takes labels' names and values in turn, in the order of the names. A row with the labels of
// an earlier one is left out, so that two names that differ only in invalid UTF-8 do not spoil the page.
func (t *table) row(labels ...string) *row {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
	}
	r := &row{table: t, values: make([]float64, 0, len(t.columns))}
	if len(pairs) > 0 {
		r.labels = "{" + strings.Join(pairs, ",") + "}"
	}
	if t.labels == nil {
		t.labels = map[string]bool{}
	}
	if !t.labels[r.labels] {
		t.labels[r.labels], t.rows = true, append(t.rows, r)
	}
	return r
}

// add makes a counter of a name that ends in _total, and a gauge of any other.
func (r *row) add(name, help string, value float64) {
	if len(r.values) == len(r.table.columns) {
		r.table.columns = append(r.table.columns, column{cmp.Or(r.table.prefix, "sluice_") + name, help})
	}
	r.values = append(r.values, value)
}

func (t *table) write(w *bufio.Writer) {
	var number []byte
	for i, c := range t.columns {
		kind := "gauge"
		if strings.HasSuffix(c.name, "_total") {
			kind = "counter"
		}
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", c.name, c.help, kind)
		for _, r := range t.rows {
			if i >= len(r.values) {
				continue
			}
			number = strconv.AppendFloat(append(number[:0], ' '), r.values[i], 'g', -1, 64)
			w.WriteString(c.name)
			w.WriteString(r.labels)
			w.Write(number)
			w.WriteByte('\n')
		}
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func age(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return time.Since(t).Seconds()
}
