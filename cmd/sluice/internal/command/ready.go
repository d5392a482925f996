package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Ready fails unless the hub can serve clients. Unlike Health it ignores flows, so it suits a
// supervisor: restarting the hub does not fix a flow's remote end.
func (c *Client) Ready(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(c.target.URL.String(), "/")+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := c.http.Do(req)
	if err != nil {
		return c.unreachable(errors.Unwrap(err))
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusServiceUnavailable:
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status is the answer
		return fmt.Errorf("%w: it is not ready: %s", errUnreachable, strings.TrimSpace(string(reason)))
	case response.StatusCode != http.StatusOK:
		return c.readProblem(response)
	case c.remote.JSON:
		return printJSON(c.out, map[string]bool{"ready": true})
	}
	return c.printDone("ready")
}
