package main

import (
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluicemq/sluice/gateway"
)

// A scriptHub is the hub of one script.
type scriptHub struct{ *gateway.Hub }

func (h *scriptHub) stop() (err error) {
	if h.Hub != nil {
		err, h.Hub = h.Close(), nil
	}
	return err
}

func TestOperations(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/operations",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("SLUICE_URL", "http://127.0.0.1:0") // never a hub of the developer's own
			env.Setenv("LISTEN", "listen: {http: '127.0.0.1:0', amqp: off, stomp: off, native: off}")
			hub := new(scriptHub)
			env.Values[scriptHub{}] = hub
			env.Defer(func() {
				if err := hub.stop(); err != nil {
					t.Error(err)
				}
			})
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// configure FILE makes sluice.yaml of FILE, with a free port.
			"configure": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs("sluice.yaml"), []byte(ts.ReadFile(args[0])+ts.Getenv("LISTEN")), 0o600))
			},
			// start DIR stops the hub, if there is one, and starts one on that data folder.
			"start": func(ts *testscript.TestScript, _ bool, args []string) {
				hub := ts.Value(scriptHub{}).(*scriptHub)
				ts.Check(hub.stop())
				config, err := gateway.Load(ts.MkAbs("sluice.yaml"), gateway.Options{Data: ts.MkAbs(args[0])})
				ts.Check(err)
				hub.Hub, err = gateway.Start(t.Context(), config, slog.New(slog.DiscardHandler))
				ts.Check(err)
				ts.Setenv("SLUICE_URL", "http://"+hub.Addrs("http")[0].String())
			},
			// exits CODE ARGS... runs sluice, which must fail with that code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("sluice", args[1:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}
