package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
)

// progressWriter keeps a bar that cannot be drawn from failing a transfer.
type progressWriter struct{ bar io.Writer }

func (s progressWriter) Write(p []byte) (int, error) {
	_, _ = s.bar.Write(p)
	return len(p), nil
}

// ExportMessages writes a file of messages to standard output.
func (c *Client) ExportMessages(ctx context.Context, selection Selection, format string) error {
	if selection.Destination == "" {
		return errors.New("the destination is empty")
	}
	query := selection.query()
	query.Set("format", format)
	response, err := c.open(ctx, request{method: http.MethodGet, path: "/messages/export", query: query})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	out := c.out
	if !isTerminal(out) {
		bar := progress(c.log, -1, "export", true)
		defer clearProgress(bar)
		out = io.MultiWriter(out, progressWriter{bar})
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return nil
}

// Import is a file of messages for a destination.
type Import struct {
	// File is - for standard input.
	Destination, File        string
	ReplaceOnly, DryRun, Yes bool
}

// ImportMessages returns once the file's messages are on disk.
func (c *Client) ImportMessages(ctx context.Context, in Import) (err error) {
	file, name := os.Stdin, "standard input"
	if in.File != "-" {
		file, err = os.Open(in.File)
		if err != nil {
			return err
		}
		defer file.Close()
		name = in.File
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a folder; name a file that export wrote", name)
	}
	action, where := "import", "into "+printable(in.Destination)
	if in.ReplaceOnly {
		action, where = "replace", "in "+printable(in.Destination)
		if err := c.confirm(in.Yes || in.DryRun, fmt.Sprintf("Really replace messages %s with those of %s?", where, name)); err != nil {
			return err
		}
	}
	bar := progress(c.log, info.Size(), "check", true)
	changed, err := c.callWithProgress(ctx, action, request{
		method: http.MethodPost, path: "/messages/import", header: http.Header{"Expect": {"100-continue"}},
		query: url.Values{"destination": {in.Destination}, "replace_only": {strconv.FormatBool(in.ReplaceOnly)}, "dry_run": {strconv.FormatBool(in.DryRun)}},
		body:  io.TeeReader(file, progressWriter{bar}),
	})
	clearProgress(bar)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return c.printChanged(action, where, changed)
}
