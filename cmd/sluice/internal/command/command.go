// Package command does the work of the sluice commands. It knows no flag
// library. It is not API.
package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/config"
)

// PrintError writes err for a person. A configuration's faults keep the form
// FILE:LINE: that editors follow.
func PrintError(w io.Writer, err error) {
	if faults, ok := errors.AsType[config.Faults](err); ok {
		fmt.Fprintln(w, faults)
		return
	}
	fmt.Fprintln(w, "sluice:", printable(err.Error()))
}

// Version prints the version of this binary.
func Version(out io.Writer, asJSON bool) error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	if asJSON {
		return printJSON(out, map[string]string{"version": gateway.Version(), "go": runtime.Version(), "platform": platform})
	}
	_, err := fmt.Fprintf(out, "sluice %s (%s, %s)\n", gateway.Version(), runtime.Version(), platform)
	return err
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printable keeps a name chosen by a client from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// environmentLogin returns the administrator that the environment names, if any.
func environmentLogin() (user, password string, err error) {
	user, password = os.Getenv("SLUICE_USER"), os.Getenv("SLUICE_PASSWORD")
	if file := os.Getenv("SLUICE_PASSWORD_FILE"); file != "" {
		if password != "" {
			return "", "", errors.New("set SLUICE_PASSWORD or SLUICE_PASSWORD_FILE, not both")
		}
		password, err = readPasswordFile(file)
		if err != nil {
			return "", "", fmt.Errorf("SLUICE_PASSWORD_FILE: %w", err)
		}
	}
	switch {
	case user != "" && password == "":
		err = errors.New("SLUICE_USER is set, so set SLUICE_PASSWORD or SLUICE_PASSWORD_FILE too")
	case user == "" && password != "":
		err = errors.New("SLUICE_PASSWORD or SLUICE_PASSWORD_FILE is set, so set SLUICE_USER too")
	}
	return user, password, err
}
