package hubtest

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
)

var (
	defaultPorts = map[string]string{"5672": "amqp", "61613": "stomp", "8989": "http"}
	defaultPort  = regexp.MustCompile(`\b(5672|61613|8989)\b`)
)

// Example copies a program of examples/, such as "amqp/send.py", with this hub's
// ports in place of the default ones, and returns the copy's path.
func (h *Hub) Example(name string) string {
	h.t.Helper()
	text := ReadFile(h.t, "examples", name)
	if !defaultPort.MatchString(text) {
		h.t.Fatalf("examples/%s names no port, so it would not reach this hub", name)
	}
	path := filepath.Join(h.Dir, "examples", name)
	WriteFile(h.t, path, defaultPort.ReplaceAllStringFunc(text, func(port string) string {
		_, own, _ := net.SplitHostPort(h.Addr(defaultPorts[port]))
		return own
	}))
	return path
}

// ReadFile returns a file of the repository.
func ReadFile(t T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), filepath.Join(path...)))
	must(t, err)
	return string(text)
}
