// Package command does the work of the sluice commands: it runs a hub, or calls one's HTTP
// API and prints the answer. It knows no flag library. It is not API.
package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

// printable keeps a name chosen by a client from sending control codes to the terminal.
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

// createFile writes and syncs a file that must not exist yet. It leaves none behind if that fails.
func createFile(name, content string, mode fs.FileMode) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}
