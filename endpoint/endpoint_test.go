package endpoint

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func targetOf(t *testing.T, s Settings) *Target {
	t.Helper()
	targets, err := s.Targets()
	if err != nil {
		t.Fatal(err)
	}
	return targets[0]
}

func TestLoginComesFromTheSettingsOrTheURL(t *testing.T) {
	target := targetOf(t, Settings{URL: "FTP://ann:p%40ss@files.example.org/in?token=x", User: "bob"})
	if target.User != "bob" || target.Password != "p@ss" || target.String() != "ftp://files.example.org/in" {
		t.Fatalf("%q %q %s", target.User, target.Password, target)
	}
}

func TestNoErrorOrShownURLHoldsAPassword(t *testing.T) {
	for _, text := range []string{
		"ftp://ann:hunter2@example.org/", "ftp://ann:hunter2%@example.org/", "ftp://ann:hunter2/x@example.org/",
		"ftp://ann:hunter2#@example.org/", "ftp://ann:hunter2@/", "ftp:ann:hunter2@example.org", "nats://hunter2@example.org",
	} {
		shown := Redact(text)
		if _, err := Parse(text); err != nil {
			shown += err.Error()
		}
		if strings.Contains(shown, "hunter2") {
			t.Errorf("%s gives %s", text, shown)
		}
	}
}

func TestCleartextGoesOnlyToLoopback(t *testing.T) {
	for host, allowed := range map[string]bool{
		"localhost": true, "127.0.0.1:21": true, "[::1]": true,
		"example.org": false, "127.0.0.1.example.org": false, "192.0.2.1": false,
	} {
		settings := Settings{URL: "ftp://" + host}
		if err := targetOf(t, settings).AllowCleartext(); (err == nil) != allowed {
			t.Errorf("%s: %v", host, err)
		}
		settings.Insecure = true
		if err := targetOf(t, settings).AllowCleartext(); err != nil {
			t.Errorf("%s with insecure: %v", host, err)
		}
	}
}

func TestLocalPaths(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{
		"file:in box": "in box", "file:./a/../é%20b/": "é b", "file://" + filepath.ToSlash(dir) + "/x y": "x y",
		"file://inbox": "", "file:": "", "file:a#b": "", "file:100%": "",
	} {
		got, err := targetOf(t, Settings{URL: text}).LocalPath(dir)
		if (err != nil) != (want == "") || err == nil && got != filepath.Join(dir, want) {
			t.Errorf("%s: %q, %v", text, got, err)
		}
	}
}

func TestOnlyAStallTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn := &Conn{Conn: near, timeout: time.Minute}
		go func() {
			for _, pause := range []time.Duration{50 * time.Second, 50 * time.Second, time.Hour} {
				time.Sleep(pause)
				_, _ = far.Write([]byte{1})
			}
		}()
		if _, err := io.ReadFull(conn, make([]byte, 2)); err != nil {
			t.Fatalf("a slow transfer: %v", err)
		}
		conn.Rest(true)
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatalf("at rest: %v", err)
		}
		defer conn.Use(t.Context())()
		_, readErr := conn.Read(make([]byte, 1))
		_, writeErr := conn.Write([]byte{1})
		if !errors.Is(readErr, os.ErrDeadlineExceeded) || !errors.Is(writeErr, os.ErrDeadlineExceeded) {
			t.Fatalf("stalled: %v, %v", readErr, writeErr)
		}
	})
}
