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
	path := filepath.Join(h.Dir, "examples", name)
	WriteFile(h.t, path, h.Aim(ReadFile(h.t, "examples", name)))
	return path
}

// Aim puts this hub's ports in place of the default ones in a program.
func (h *Hub) Aim(program string) string {
	h.t.Helper()
	if !defaultPort.MatchString(program) {
		h.t.Fatalf("this names no port, so it would not reach the hub:\n%s", program)
	}
	return defaultPort.ReplaceAllStringFunc(program, func(port string) string {
		_, own, _ := net.SplitHostPort(h.Addr(defaultPorts[port]))
		return own
	})
}

// Blocks returns the blocks of code in that language on a page of docs/. There must be some.
func Blocks(t T, page, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(ReadFile(t, "docs", page), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("docs/%s has no %s", page, language)
	}
	return blocks
}

// ReadFile returns a file of the repository.
func ReadFile(t T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), filepath.Join(path...)))
	Must(t, err)
	return string(text)
}
