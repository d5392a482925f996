package command

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/internal/api"
)

// A statusReport is a virtual host's status, with what is wrong in the cluster.
type statusReport struct {
	api.Status
	Problems []string `json:"problems,omitempty"`
}

// Status prints the virtual host's destinations and flows, and a cluster's problems. If no node serves the virtual host, those go with the error.
func (c *Client) Status(ctx context.Context) error {
	status, err := call[api.Status](ctx, c, get("/status"))
	if err != nil && !hasStatus(err, http.StatusServiceUnavailable) {
		return err
	}
	problems, problemsErr := c.clusterProblems(ctx)
	switch {
	case err != nil:
		printProblems(c.log, problems)
		return err
	case c.remote.JSON:
		err = printJSON(c.out, statusReport{status, problems})
	default:
		err = c.printStatus(status)
		if len(problems) > 0 {
			fmt.Fprintln(c.out, "\nPROBLEMS")
			printProblems(c.out, problems)
		}
	}
	return errors.Join(err, problemsErr)
}

func (c *Client) printStatus(status api.Status) error {
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	if len(status.Destinations) == 0 {
		fmt.Fprintln(table, "No destinations yet. The first message makes one: sluice send /queue/hello hi")
	} else {
		fmt.Fprintln(table, "DESTINATION\tREADY\tPENDING\tCONSUMERS\tSIZE")
	}
	for _, d := range status.Destinations {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\n", printable(d.Name), d.Ready, d.Pending, d.Consumers, humanize.IBytes(uint64(d.Bytes)))
	}
	if len(status.Flows) > 0 {
		fmt.Fprintln(table, "\nFLOW\tSTATE\tFROM\tTO\tMESSAGES\tLAST SUCCESS\tERROR")
	}
	for _, f := range status.Flows {
		last, problem := "never", "-"
		if !f.LastSuccess.IsZero() {
			last = humanize.Time(f.LastSuccess)
		}
		if f.Error != "" {
			problem = printable(f.Error)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\t%s\n", printable(f.Name), f.State, printable(f.From), printable(f.To), f.Messages, last, problem)
	}
	return table.Flush()
}

// Flow applies start, stop or run to a flow, and prints its state.
func (c *Client) Flow(ctx context.Context, name, action string) error {
	return callAndPrint(ctx, c, request{method: http.MethodPost, path: "/flows/" + url.PathEscape(name) + "/" + action}, func(flow api.Flow) error {
		_, err := fmt.Fprintf(c.out, "flow %s is %s\n", printable(flow.Name), flow.State)
		return err
	})
}
