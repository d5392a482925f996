package gateway_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/gateway"
)

func TestKeysAreReadAsSavedAndNeverRepeated(t *testing.T) {
	key, dir := seal.Generate(), t.TempDir()
	wide := "\xff\xfe" + strings.Join(strings.Split(key+"\r\n", ""), "\x00") + "\x00"
	for name, content := range map[string]string{"plain": key + "\n", "marked": "\ufeff" + key + "\r\n", "wide": wide, "short": key[:20], "data/inside": key} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for file, fault := range map[string]string{
		"encryption_keys: {a: {file: plain}}":                                   "",
		"encryption_keys: {a: {file: marked}, b: {file: wide}}":                 "the same key as a",
		"encryption_keys: {a: {file: short}}":                                   "holds no key",
		"encryption_keys: {a: {file: none}}":                                    "none",
		"encryption_keys: {a: {file: '" + key + "'}}":                           "this is a key",
		"encryption_keys: {a: {file: data/inside}}":                             "is in the data folder",
		"encryption_keys: {a: '" + key[:20] + "'}":                              "32 random bytes",
		"encryption_keys: {a: }":                                                "either a key or a file",
		"encryption_keys: {off: {file: plain}}":                                 "is not off",
		"queues: {q: {encrypt: true}}":                                          "has no encryption_keys",
		"queues: {q: {encrypt: ''}}":                                            "is empty",
		"queues: {q: {encrypt: off}}":                                           "",
		"encryption_keys: {a: {file: plain}}\ndefaults: {encrypt: " + key + "}": "one of encryption_keys: a",
	} {
		_, err := gateway.Parse(filepath.Join(dir, "sluice.yaml"), []byte(file), gateway.Options{})
		if text := fmt.Sprint(err); (err == nil) != (fault == "") || !strings.Contains(text, fault) || strings.Contains(text, key[:20]) {
			t.Errorf("%s: got %v, want %q", file, err, fault)
		}
	}
}

func TestAnOperatorRotatesAKey(t *testing.T) {
	first, second := seal.Generate(), seal.Generate()
	o := operate(t, fmt.Sprintf("encryption_keys: {a: %q, b: {key: %q}}\nqueues: {mine: {}}", first, second))
	o.ask("PUT /api/v1/queues/q", "encrypt: c", 422, "a, b")
	o.ask("PUT /api/v1/queues/q", "encrypt: a", 201)
	o.must(o.client.Send(o.Context(), "q", client.Text("classified")))
	o.ask("PATCH /api/v1/queues/q", `{"encrypt": "b"}`, 200)
	o.ask("GET /api/v1/encryption", "", 200, `"messages":1,"destinations":[]`, `"messages":0,"destinations":["/queue/q"]`, `"stale":1`)
	o.ask("POST /api/v1/encryption/reencrypt", "", 200, `"messages":1`)
	o.ask("GET /api/v1/encryption", "", 200, `"messages":1,"destinations":["/queue/q"]`, `"stale":0`)
	o.ask("GET /api/v1/messages/export?destination=q", "", 200, "classified")
	o.ask("POST /api/v1/messages/move", `{"destination": "q", "to": "mine"}`, 200)
	for _, path := range []string{"configuration", "definitions", "changes", "backup"} {
		answer := string(o.ask("GET /api/v1/"+path, "", 200))
		if strings.Contains(answer, first) || strings.Contains(answer, second) || strings.Contains(answer, "classified") {
			t.Errorf("%s gives a secret away", path)
		}
	}
	o.user = "shop"
	o.ask("GET /api/v1/messages?destination=mine", "", 200, "only for the readers of /queue/q", `"size":10`)
	o.ask("GET /api/v1/messages/export?destination=mine", "", 403)
	o.ask("GET /api/v1/encryption", "", 403)
}

func startHub(t *testing.T, data, file string) (*gateway.Hub, *client.Client) {
	o := &operated{T: t}
	config, err := gateway.Parse("sluice.yaml", []byte(file), gateway.Options{Data: data, NoListeners: true})
	o.must(err)
	hub, err := gateway.Start(t.Context(), config, slog.New(slog.DiscardHandler))
	o.must(err)
	t.Cleanup(func() { o.must(hub.Close()) })
	c, err := hub.Connect(t.Context(), nil)
	o.must(err)
	t.Cleanup(func() { c.Close() })
	return hub, c
}

func TestAReloadKeepsAKeyThatIsNeeded(t *testing.T) {
	o, data, file := &operated{T: t}, t.TempDir(), "queues: {q: {encrypt: a}}\nencryption_keys: {a: %q}"
	hub, c := startHub(t, data, fmt.Sprintf(file, seal.Generate()))
	o.must(c.Send(t.Context(), "q", client.Text("classified")))
	next, err := gateway.Parse("sluice.yaml", fmt.Appendf(nil, file, seal.Generate()), gateway.Options{Data: data, NoListeners: true})
	o.must(err)
	if err := hub.Reload(next); err == nil || !strings.Contains(err.Error(), "named a is needed by 1 message") {
		t.Fatalf("got %v", err)
	}
}

func TestALinkWithoutTLSCarriesNoEncryptedMessage(t *testing.T) {
	const listen = "listen: {http: '127.0.0.1:0', native: '127.0.0.1:0'}\nusers: {ops: {password: p, admin: true}}\n"
	keys := fmt.Sprintf("encryption_keys: {a: %q}\nqueues: {'secret.*': {encrypt: a}, secret.1: , secret.2: , secret.3: , secret.4: }\n", seal.Generate())
	far, farClient := startHub(t, t.TempDir(), listen+keys)
	near, nearClient := startHub(t, t.TempDir(), listen+keys+fmt.Sprintf(`flows:
  a: {from: /queue/secret.1, to: {url: "sluice://ops:p@%[1]s", destination: /queue/got}}
  b: {from: /queue/secret.2, to: {url: "rest+http://ops:p@%[2]s", destination: /queue/got}}
  c: {from: {url: "sluice://ops:p@%[1]s", destination: /queue/secret.3}, to: /queue/got}
  d: {from: {url: "rest+http://ops:p@%[2]s", destination: /queue/secret.4}, to: /queue/got}
`, far.Addrs("native")[0], far.Addrs("http")[0]))
	o := &operated{T: t, hub: near, user: "ops"}
	for i, c := range []*client.Client{nearClient, nearClient, farClient, farClient} {
		o.must(c.Send(t.Context(), fmt.Sprint("secret.", i+1), client.Text("classified")))
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		flows := string(o.ask("GET /api/v1/flows", "", 200))
		if strings.Count(flows, "it is encrypted, and this link is not") >= 4 {
			break
		} else if time.Now().After(deadline) {
			t.Fatal(flows)
		}
	}
	for _, o.hub = range []*gateway.Hub{near, far} {
		if all := string(o.ask("GET /api/v1/messages", "", 200)); strings.Count(all, "classified") != 2 || strings.Contains(all, "/queue/got") {
			t.Error(all)
		}
	}
}

func TestAStepsReasonReachesTheSenderButNotTheLog(t *testing.T) {
	o := &operated{T: t}
	config, err := gateway.Parse("sluice.yaml", fmt.Appendf(nil, `
listen: {stomp: '127.0.0.1:0', amqp: off, http: off, native: off}
encryption_keys: {a: %q}
queues: {q: {encrypt: a, steps: [transform: {jq: "error(.)"}]}}`, seal.Generate()), gateway.Options{Data: t.TempDir()})
	o.must(err)
	var log strings.Builder
	hub, err := gateway.Start(t.Context(), config, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	o.must(err)
	conn, err := net.Dial("tcp", hub.Addrs("stomp")[0].String())
	o.must(err)
	_, err = io.WriteString(conn, "CONNECT\nlogin:guest\npasscode:guest\n\n\x00SEND\ndestination:/queue/q\n\n\"classified\"\x00")
	o.must(err)
	answer, err := io.ReadAll(conn)
	o.must(errors.Join(err, conn.Close(), hub.Close()))
	if !strings.Contains(string(answer), "classified") || strings.Contains(log.String(), "classified") || !strings.Contains(log.String(), "step 1-transform") {
		t.Errorf("the sender got %q, and the log has\n%s", answer, &log)
	}
}
