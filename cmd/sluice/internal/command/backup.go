package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/sluicemq/sluice/gateway"
)

// Backup saves a backup under name, or with - writes it to standard output. A file
// of that name is replaced only by a backup that is whole and on disk.
func (c *Client) Backup(ctx context.Context, name string) error {
	if name == "-" {
		_, err := c.fetchBackup(ctx, c.out)
		return err
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; name one, or write - for standard output", name)
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	temp, err := os.CreateTemp(filepath.Dir(name), ".sluice-backup-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, errors.Unwrap(err))
	}
	written, err := c.fetchBackup(ctx, temp)
	err = errors.Join(err, temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	if folder, err := os.Open(filepath.Dir(name)); err == nil {
		_ = folder.Sync() // not every system can sync a folder
		folder.Close()
	}
	if c.remote.JSON {
		return printJSON(c.out, struct {
			File  string `json:"file"`
			Bytes int64  `json:"bytes"`
		}{name, written})
	}
	return c.printDone("backed up %s to %s", size(written), name)
}

func (c *Client) fetchBackup(ctx context.Context, to io.Writer) (int64, error) {
	response, err := c.open(ctx, request{method: http.MethodGet, path: "/backup", wholeHub: true})
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	bar := progress(c.log, -1, "backing up", true)
	defer bar.Close()
	body := &io.LimitedReader{R: response.Body, N: math.MaxInt64}
	// A reader that buffers can drop an error which comes with the last bytes.
	kept := bufio.NewWriter(to)
	err = gateway.CheckBackup(io.TeeReader(body, io.MultiWriter(kept, bar)))
	if failed := kept.Flush(); failed != nil {
		return 0, failed
	}
	if err != nil {
		return 0, fmt.Errorf("no backup was made: %w; the hub's log may have the cause", err)
	}
	return math.MaxInt64 - body.N, nil
}

// Restore makes the data folder dir of the backup in a file, or with - on standard input.
func Restore(name, dir string, out, log io.Writer) (err error) {
	file := os.Stdin
	if name != "-" {
		file, err = os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	bar := progress(log, info.Size(), "restoring", true)
	err = gateway.Restore(io.TeeReader(file, bar), dir)
	bar.Close()
	if err != nil {
		return fmt.Errorf("%s was not restored: %w", name, err)
	}
	_, err = fmt.Fprintf(out, "restored %s; start the hub with: sluice serve --data %s\n", name, dir)
	return err
}
