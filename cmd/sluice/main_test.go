package main

import (
	"log/slog"
	"os"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluicemq/sluice/gateway"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"sluice": main}) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("SLUICE_URL", "http://127.0.0.1:0") // never a hub of the developer's own
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// capture NAME PATTERN sets $NAME to the pattern's group in the last output.
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
				if match == nil {
					ts.Fatalf("no match for %s", args[1])
				}
				ts.Setenv(args[0], match[1])
			},
			// hub FILE runs a hub until the script ends, and points $SLUICE_URL at it.
			"hub": func(ts *testscript.TestScript, _ bool, args []string) {
				const listen = "listen: {http: '127.0.0.1:0', amqp: off, stomp: off, native: off}\n"
				text, err := os.ReadFile(ts.MkAbs(args[0]))
				ts.Check(err)
				config, err := gateway.Parse(ts.MkAbs(args[0]), append(text, listen...), gateway.Options{})
				ts.Check(err)
				hub, err := gateway.Start(t.Context(), config, slog.New(slog.DiscardHandler))
				ts.Check(err)
				ts.Defer(func() { ts.Check(hub.Close()) })
				ts.Setenv("HUB", hub.Addrs("http")[0].String())
				ts.Setenv("SLUICE_URL", "http://"+ts.Getenv("HUB"))
			},
		},
	})
}
