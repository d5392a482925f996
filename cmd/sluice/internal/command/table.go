package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// printTable aligns rows under a head whose columns have tabs between them.
func printTable[T any](out io.Writer, head string, items []T, row func(T) []string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, head)
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// printList prints the items as a table, or as JSON.
func printList[T any](c *Client, items []T, head string, row func(T) []string) error {
	if c.remote.JSON {
		return printJSON(c.out, items)
	}
	return printTable(c.out, head, items, row)
}

// list fetches items and prints them.
func list[T any](ctx context.Context, c *Client, r request, head string, row func(T) []string) error {
	items, err := call[[]T](ctx, c, r)
	if err != nil {
		return err
	}
	return printList(c, items, head, row)
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

// hubWideUnlessNamed makes r concern the whole hub, unless the user has named a virtual host.
func (c *Client) hubWideUnlessNamed(r request) request {
	r.wholeHub = !c.remote.NamedVHost
	return r
}

func count[N int | int64 | uint64](n N) string { return fmt.Sprint(n) }
func size(bytes int64) string                  { return humanize.IBytes(uint64(max(bytes, 0))) }
func rate(perSecond float64) string            { return strconv.FormatFloat(perSecond, 'f', 1, 64) }
func seconds(n int64) string                   { return (time.Duration(n) * time.Second).String() }

// textIf returns text if the condition holds, and else "".
func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
