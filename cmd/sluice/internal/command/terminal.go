package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// confirm asks before something is destroyed. A script, which has no terminal, is not asked.
func (c *Client) confirm(yes bool, question string) error {
	if yes || !isTerminal(os.Stdin) {
		return nil
	}
	fmt.Fprintf(c.log, "%s [y/N] ", printable(question))
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// progress returns a bar that shows only on a terminal. A total of -1 is unknown.
func progress(w io.Writer, total int64, label string, inBytes bool) *progressbar.ProgressBar {
	if total == 0 {
		total = -1
	}
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w), progressbar.OptionSetVisibility(isTerminal(w)), progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(inBytes), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
}

// printDone reports a change that has no other answer; with --json, as {"done": TEXT}.
func (c *Client) printDone(format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	if c.remote.JSON {
		return printJSON(c.out, map[string]string{"done": text})
	}
	_, err := fmt.Fprintln(c.out, printable(text))
	return err
}

// promptForBody tells a person at a terminal that a message's body is being read.
func promptForBody(w io.Writer) {
	if isTerminal(os.Stdin) {
		fmt.Fprintln(w, "Type the body, and end it with Ctrl-D.")
	}
}
