package remote_test

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/remote"
	"github.com/sluicemq/sluice/internal/remote/remotetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func target(t *testing.T, s *remotetest.Server) *endpoint.Target {
	t.Helper()
	settings := endpoint.Settings{URL: s.URL, User: remotetest.User, Password: remotetest.Password, CAFile: s.CAFile}
	targets, err := settings.Targets()
	must(t, err)
	return targets[0]
}

func dial(t *testing.T, s *remotetest.Server, to *endpoint.Target) (remote.FS, error) {
	t.Helper()
	if s.HostKey != "" {
		return remote.DialSFTP(t.Context(), to, remote.SFTPSettings{HostKey: []string{s.HostKey}})
	}
	return remote.DialFTP(t.Context(), to, remote.FTPSettings{})
}

func eachServer(t *testing.T, test func(*testing.T, *remotetest.Server)) {
	for name, options := range map[string]remotetest.FTPOptions{
		"ftp": {}, "mlsd": {MLSD: true}, "nat": {NAT: true}, "garbled": {Garble: "["},
		"explicit": {TLS: "explicit"}, "implicit": {TLS: "implicit"},
	} {
		t.Run(name, func(t *testing.T) { test(t, remotetest.FTP(t, options)) })
	}
	t.Run("sftp", func(t *testing.T) { test(t, remotetest.SFTP(t)) })
}

func TestFilesRoundTrip(t *testing.T) {
	eachServer(t, func(t *testing.T, s *remotetest.Server) {
		ctx := t.Context()
		folder, err := dial(t, s, target(t, s))
		must(t, err)
		defer folder.Close()
		must(t, folder.MkdirAll(ctx, "a/b*"))
		for _, content := range []string{"", strings.Repeat("line\r\n\x00", 50_000)} {
			const name = "a/b*/é [1].txt"
			must(t, folder.Write(ctx, "a/tmp", strings.NewReader(content)))
			must(t, folder.Rename(ctx, "a/tmp", name))
			entries, err := folder.List(ctx, "a/b*")
			must(t, err)
			entry, err := folder.Stat(ctx, name)
			must(t, err)
			if len(entries) != 1 || entries[0] != entry || entry.Size != int64(len(content)) || entry.Time.IsZero() {
				t.Fatalf("listed %+v, stat %+v", entries, entry)
			}
			var got bytes.Buffer
			must(t, folder.Read(ctx, name, &got))
			if got.String() != content {
				t.Fatalf("read %d bytes of %d", got.Len(), len(content))
			}
			must(t, folder.Remove(ctx, name))
			if err := folder.Read(ctx, name, &got); !remote.Refused(err) {
				t.Fatalf("reading a deleted file: %v", err)
			}
		}
		if _, err := folder.List(ctx, "missing"); !remote.Refused(err) {
			t.Fatalf("listing a missing folder: %v", err)
		}
	})
}

func TestANameThatNoCommandCanCarryDoesNotFailTheListing(t *testing.T) {
	eachServer(t, func(t *testing.T, s *remotetest.Server) {
		for _, name := range []string{"a\rb", "[a\rb", "plain"} {
			must(t, os.WriteFile(filepath.Join(s.Dir, name), []byte("x"), 0o600))
		}
		folder, err := dial(t, s, target(t, s))
		must(t, err)
		defer folder.Close()
		entries, err := folder.List(t.Context(), ".")
		must(t, err)
		if len(entries) != 3 {
			t.Fatalf("listed %+v", entries)
		}
		for _, entry := range entries {
			if err := folder.Read(t.Context(), entry.Name, new(bytes.Buffer)); err != nil && (entry.Name == "plain" || !remote.Refused(err)) {
				t.Errorf("reading %q: %v", entry.Name, err)
			}
		}
	})
}

func TestCutDownloadIsAnOutage(t *testing.T) {
	eachServer(t, func(t *testing.T, s *remotetest.Server) {
		must(t, os.WriteFile(filepath.Join(s.Dir, "big"), make([]byte, 1<<20), 0o600))
		folder, err := dial(t, s, target(t, s))
		must(t, err)
		defer folder.Close()
		s.CutAfter(100_000)
		if err := folder.Read(t.Context(), "big", new(bytes.Buffer)); err == nil || remote.Refused(err) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestWrongPasswordNamesTheUserOnly(t *testing.T) {
	eachServer(t, func(t *testing.T, s *remotetest.Server) {
		to := target(t, s)
		to.Password = "not-this"
		_, err := dial(t, s, to)
		if err == nil || !strings.Contains(err.Error(), remotetest.User) || strings.Contains(err.Error(), to.Password) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestAPasswordThatTheServerRepeatsIsHidden(t *testing.T) {
	s := remotetest.FTP(t, remotetest.FTPOptions{Refuse: func(command, argument string) string {
		return map[string]string{"PASS": "500 'PASS " + argument + "': not understood"}[command]
	}})
	if _, err := dial(t, s, target(t, s)); err == nil || !strings.Contains(err.Error(), "'PASS ***'") {
		t.Fatalf("got %v", err)
	}
}

func TestRepliesAndListingsAreBounded(t *testing.T) {
	long := strings.Repeat("550-and so on\r\n", 100_000) + "550 End"
	refuse := func(command, _ string) string { return map[string]string{"CWD": long}[command] }
	for s, limit := range map[*remotetest.Server]string{
		remotetest.FTP(t, remotetest.FTPOptions{Refuse: refuse}): "1.0 MiB",
		remotetest.FTP(t, remotetest.FTPOptions{Endless: true}):  "128 MiB",
		remotetest.EndlessSFTP(t):                                "128 MiB",
	} {
		folder, err := dial(t, s, target(t, s))
		must(t, err)
		if _, err := folder.List(t.Context(), "."); err == nil || remote.Refused(err) || !strings.Contains(err.Error(), "longer than "+limit) {
			t.Errorf("want a limit of %s, got %.200v", limit, err)
		}
		_ = folder.Close()
	}
}

func TestUntrustedCertificateDoesNotDowngrade(t *testing.T) {
	s := remotetest.FTP(t, remotetest.FTPOptions{TLS: "explicit"})
	s.CAFile = ""
	if _, err := dial(t, s, target(t, s)); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Fatalf("got %v", err)
	}
}

func TestFTPSMeansEitherKindOfTLSButNeverNone(t *testing.T) {
	for mode, works := range map[string]bool{"explicit": true, "": false} {
		s := remotetest.FTP(t, remotetest.FTPOptions{TLS: mode})
		to := target(t, s)
		to.URL.Scheme = "ftps"
		folder, err := dial(t, s, to)
		if (err == nil) != works {
			t.Fatalf("with TLS %q: got %v", mode, err)
		} else if works {
			_ = folder.Close()
		}
	}
}

func TestHostKeysAreVerified(t *testing.T) {
	s, other := remotetest.SFTP(t), remotetest.SFTP(t)
	u, err := url.Parse(s.URL)
	must(t, err)
	file := func(host, key string) string {
		name := filepath.Join(t.TempDir(), "known_hosts")
		must(t, os.WriteFile(name, []byte(knownhosts.Normalize(host)+" "+key+"\n"), 0o600))
		return name
	}
	for want, settings := range map[string]remote.SFTPSettings{
		"":                        {KnownHostsFile: file(u.Host, s.HostKey)},
		"not the one in host_key": {HostKey: []string{other.HostKey}},
		"known_hosts":             {KnownHostsFile: file(u.Host, other.HostKey)},
		"is unknown":              {KnownHostsFile: file("elsewhere:22", s.HostKey)},
	} {
		folder, err := remote.DialSFTP(t.Context(), target(t, s), settings)
		if err == nil {
			_ = folder.Close()
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
