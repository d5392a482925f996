package hubtest

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/goccy/go-yaml"
)

// Hub is one `sluice serve`. The embedded Process is its latest run.
type Hub struct {
	*Process
	// Dir holds sluice.yaml and data/. Relative paths in the configuration start here.
	Dir string
	// Env is added to the environment of the hub and of client commands, as NAME=VALUE.
	Env []string
	// Binary is the program to run, in place of the one built from this checkout.
	Binary string

	t     T
	addrs map[string]string
	under []string // a command that runs serve, such as nsenter
	runs  []*Process
}

// listeners are the ones that a hub opens by default.
var listeners = []string{"stomp", "amqp", "native", "http"}

// Start runs a hub with that configuration and waits until it is ready.
// See Configure for what is added to the configuration.
func Start(t T, config string) *Hub {
	t.Helper()
	h := New(t, config)
	h.Start()
	return h
}

// New prepares a hub without starting it, so that a test can first set Env or put files in Dir.
func New(t T, config string) *Hub {
	t.Helper()
	h := &Hub{t: t, Dir: t.TempDir(), addrs: map[string]string{}}
	for _, name := range listeners {
		h.addrs[name] = FreeAddr(t)
	}
	h.Configure(config)
	return h
}

var addrVariable = regexp.MustCompile(`\$\{ADDR_(\w+)\}`)

// Configure writes the configuration file. Each default listener that config does
// not mention gets a port of this hub's own. So does each ${ADDR_NAME} in config,
// which Addr("name") then returns: `listen: {smtp: "${ADDR_SMTP}"}`.
func (h *Hub) Configure(config string) {
	h.t.Helper()
	config = addrVariable.ReplaceAllStringFunc(config, func(variable string) string {
		name := strings.ToLower(addrVariable.FindStringSubmatch(variable)[1])
		if h.addrs[name] == "" {
			h.addrs[name] = FreeAddr(h.t)
		}
		return h.addrs[name]
	})
	WriteFile(h.t, h.ConfigFile(), h.withListeners(config))
}

func (h *Hub) withListeners(config string) string {
	var top, listen yaml.MapSlice
	if yaml.UnmarshalWithOptions([]byte(config), &top, yaml.UseOrderedMap()) != nil {
		return config // a test of a broken file
	}
	if i := indexOf(top, "listen"); i >= 0 {
		listen, _ = top[i].Value.(yaml.MapSlice)
		top, config = slices.Delete(top, i, i+1), ""
	} else {
		top, config = nil, config+"\n" // left as typed, so that line numbers hold
	}
	for _, name := range listeners {
		if indexOf(listen, name) < 0 {
			listen = append(listen, yaml.MapItem{Key: name, Value: h.addrs[name]})
		}
	}
	text, err := yaml.Marshal(append(top, yaml.MapItem{Key: "listen", Value: listen}))
	Must(h.t, err)
	return config + string(text)
}

func indexOf(mapping yaml.MapSlice, key string) int {
	return slices.IndexFunc(mapping, func(item yaml.MapItem) bool { return item.Key == key })
}

// ConfigFile returns the path of the configuration file.
func (h *Hub) ConfigFile() string { return filepath.Join(h.Dir, "sluice.yaml") }

// DataDir returns the path of the data folder.
func (h *Hub) DataDir() string { return filepath.Join(h.Dir, "data") }

// Addr returns the HOST:PORT of a listener, such as "stomp". Restarts keep it.
func (h *Hub) Addr(name string) string {
	h.t.Helper()
	if h.addrs[name] == "" {
		h.t.Fatalf("the configuration has no ${ADDR_%s}", strings.ToUpper(name))
	}
	return h.addrs[name]
}

// AMQPURL returns the URL at which guest reaches the default virtual host.
func (h *Hub) AMQPURL() string { return "amqp://guest:guest@" + h.Addr("amqp") + "/" }

// URL returns the URL of an HTTP path, such as "/metrics", without a login.
func (h *Hub) URL(path string) string { return "http://" + h.Addr("http") + path }

// Launch starts the hub without waiting for it. A data race that it reports fails the test.
func (h *Hub) Launch() {
	h.t.Helper()
	cmd := h.Command("serve", "--config", h.ConfigFile(), "--data", h.DataDir())
	if len(h.under) > 0 {
		serve := cmd
		cmd = exec.Command(h.under[0], slices.Concat(h.under[1:], serve.Args)...)
		cmd.Dir, cmd.Env = serve.Dir, serve.Env
	}
	p := Spawn(h.t, cmd)
	p.name = "sluice in " + filepath.Base(h.Dir)
	h.Process, h.runs = p, append(h.runs, p)
	h.t.Cleanup(func() {
		p.Kill()
		if _, report, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
			report, _, _ = strings.Cut(report, "==================")
			h.t.Errorf("the hub has a data race:%s", report)
		}
	})
}

// Logs returns the logs of all the hub's runs, the oldest first.
func (h *Hub) Logs() string {
	var logs strings.Builder
	for _, p := range h.runs {
		logs.WriteString(p.Log())
	}
	return logs.String()
}

// Start starts the hub and waits until /readyz answers 200.
func (h *Hub) Start() {
	h.t.Helper()
	h.Launch()
	h.Await("the hub to be ready", h.Ready)
}

// Ready reports whether /readyz answers 200.
func (h *Hub) Ready() bool { return h.Unready() == "" }

// Unready returns why /readyz does not answer 200, or nothing if it does.
func (h *Hub) Unready() string {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(h.URL("/readyz"))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return ""
	}
	reason, _ := io.ReadAll(response.Body) // the status says enough without it
	return response.Status + ": " + string(reason)
}

// Stop sends SIGTERM and fails the test unless the hub exits 0.
func (h *Hub) Stop() {
	h.t.Helper()
	if code := h.Terminate(); code != 0 {
		h.t.Fatalf("the hub exited %d on SIGTERM", code)
	}
}

// Restart stops the hub, if it runs, and starts it on the same data and addresses.
func (h *Hub) Restart() {
	h.t.Helper()
	if h.Running() {
		h.Stop()
	}
	h.Start()
}

var reloadOutcome = regexp.MustCompile(`(?i)reloaded|reload (failed|refused)`)

// Reload replaces the configuration, sends SIGHUP, and waits until the hub has
// taken or refused it. It returns what the hub logged meanwhile.
func (h *Hub) Reload(config string) string {
	h.t.Helper()
	h.Configure(config)
	before := len(h.Log())
	h.Signal(syscall.SIGHUP)
	h.Await("the hub to reload", func() bool { return reloadOutcome.MatchString(h.Log()[before:]) })
	return h.Log()[before:]
}

// Command prepares a sluice command that talks to this hub, for Run, Output or
// Spawn. It logs in as guest unless Env has SLUICE_USER.
func (h *Hub) Command(args ...string) *exec.Cmd {
	h.t.Helper()
	server := "http://guest:guest@" + h.Addr("http")
	if slices.ContainsFunc(h.Env, func(v string) bool { return strings.HasPrefix(v, "SLUICE_USER=") }) {
		server = h.URL("")
	}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SLUICE_") })
	binary := h.Binary
	if binary == "" {
		binary = Binary(h.t)
	}
	cmd := exec.Command(binary, args...)
	cmd.Dir = h.Dir
	cmd.Env = slices.Concat(inherited, []string{"SLUICE_URL=" + server, "GORACE=atexit_sleep_ms=0"}, h.Env)
	return cmd
}

// CLI runs a client command that must succeed, and returns its standard output.
func (h *Hub) CLI(args ...string) string {
	h.t.Helper()
	return Output(h.t, h.Command(args...))
}
