//go:build interop

package fileservers_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/integration/fileservers"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/remote"
)

func TestEveryOperationWorksOnRealServers(t *testing.T) {
	for _, options := range []fileservers.FTPOptions{{}, {NAT: true}, {TLS: "explicit"}, {TLS: "implicit", NAT: true}} {
		t.Run(fmt.Sprintf("vsftpd%+v", options), func(t *testing.T) { operate(t, fileservers.Vsftpd(t, options)) })
	}
	t.Run("OpenSSH", func(t *testing.T) { operate(t, fileservers.OpenSSH(t)) })
}

func operate(t *testing.T, s *fileservers.Server) {
	ctx := t.Context()
	var settings endpoint.Settings
	var keys remote.SFTPSettings
	hubtest.Must(t, config.Decode("flow.yaml", fmt.Appendf(nil, "{url: %q, %s}", s.URL, s.Settings), &settings, &keys))
	targets, err := settings.Targets()
	hubtest.Must(t, err)
	var folder remote.FS
	if keys.PrivateKeyFile != "" {
		folder, err = remote.DialSFTP(ctx, targets[0], keys)
	} else {
		folder, err = remote.DialFTP(ctx, targets[0], remote.FTPSettings{})
	}
	hubtest.Must(t, err)
	defer folder.Close()

	hubtest.Must(t, folder.MkdirAll(ctx, "a/{b}*"))
	for i, base := range []string{"é [1].txt", "-l", "*", " lead", "two  spaces", "a -> b"} {
		name, content := "a/{b}*/"+base, strings.Repeat("line\r\n\x00", i*30_000)
		hubtest.Must(t, folder.Write(ctx, "a/tmp", strings.NewReader(content)))
		hubtest.Must(t, folder.Rename(ctx, "a/tmp", name))
		if written, err := os.ReadFile(filepath.Join(s.Dir, name)); err != nil || string(written) != content {
			t.Fatalf("%s: %d bytes arrived of %d: %v", name, len(written), len(content), err)
		}
		entries, err := folder.List(ctx, "a/{b}*")
		hubtest.Must(t, err)
		entry, err := folder.Stat(ctx, name)
		hubtest.Must(t, err)
		if len(entries) != 1 || entries[0] != entry || entry.Size != int64(len(content)) {
			t.Fatalf("listed %+v, stat %+v", entries, entry)
		}
		var got bytes.Buffer
		hubtest.Must(t, folder.Read(ctx, name, &got))
		if got.String() != content {
			t.Fatalf("%s: read %d bytes of %d", name, got.Len(), len(content))
		}
		hubtest.Must(t, folder.Remove(ctx, name))
		if err := folder.Read(ctx, name, &got); !remote.Refused(err) {
			t.Fatalf("reading a deleted file: %v", err)
		}
	}
	if entries, err := folder.List(ctx, "a/{b}*"); err != nil || len(entries) != 0 {
		t.Fatalf("an empty folder lists %+v: %v", entries, err)
	}
}
