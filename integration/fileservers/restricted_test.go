//go:build interop

package fileservers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/fileservers"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func vsftpd(config ...string) func(hubtest.T) *fileservers.Server {
	return func(t hubtest.T) *fileservers.Server {
		return fileservers.Vsftpd(t, fileservers.FTPOptions{Config: config})
	}
}

func openSSHWithout(requests string) func(hubtest.T) *fileservers.Server {
	return func(t hubtest.T) *fileservers.Server {
		return fileservers.OpenSSHWith(t, "ForceCommand internal-sftp -P "+requests)
	}
}

func TestOpenSSHWithOneKeyExchange(t *testing.T) {
	for _, exchange := range []string{
		"diffie-hellman-group16-sha512", "diffie-hellman-group-exchange-sha256", "curve25519-sha256@libssh.org", "diffie-hellman-group14-sha1",
	} {
		t.Run(exchange, func(t *testing.T) { operate(t, fileservers.OpenSSHWith(t, "KexAlgorithms "+exchange)) })
	}
}

// sendThrough starts a hub that writes to the server, and sends it pairs of a name and a body.
func sendThrough(t *testing.T, server *fileservers.Server, ifExists string, files ...string) *hubtest.Hub {
	hub := hubtest.Start(t, fmt.Sprintf("flows: {out: {from: /queue/out, retry: 100ms, to: {url: %q, if_exists: %s, %s}}}", server.URL, ifExists, server.Settings))
	for i := 0; i < len(files); i += 2 {
		hub.CLI("send", "out", files[i+1], "--property", "file_name="+files[i])
	}
	return hub
}

func holds(server *fileservers.Server, glob, want string) bool {
	names, _ := filepath.Glob(filepath.Join(server.Dir, glob))
	if len(names) != 1 {
		return false
	}
	content, _ := os.ReadFile(names[0])
	return string(content) == want
}

func TestFilesReachRestrictedAccounts(t *testing.T) {
	for name, c := range map[string]struct {
		start     func(hubtest.T) *fileservers.Server
		leftovers int
	}{
		"vsftpd without rename":           {vsftpd("cmds_denied=RNFR,RNTO"), 0},
		"vsftpd without rename or delete": {vsftpd("anon_other_write_enable=NO"), 1},
		"vsftpd without SIZE":             {vsftpd("cmds_denied=SIZE"), 0},
		"vsftpd without MDTM":             {vsftpd("cmds_denied=MDTM"), 0},
		"vsftpd without hidden files":     {vsftpd("deny_file={.sluice*}"), 0},
		"OpenSSH without rename":          {openSSHWithout("rename,posix-rename"), 0},
		"OpenSSH without posix-rename":    {openSSHWithout("posix-rename,fsync"), 0},
		"OpenSSH without stat":            {openSSHWithout("stat,lstat,fstat,mkdir"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			server := c.start(t)
			hub := sendThrough(t, server, "keep_both", "a.txt", "1", "a.txt", "2", "last", "3")
			hub.Await("the last file", func() bool { return holds(server, "last", "3") })
			hub.Stop() // an open session would outlive sshd
			if all, _ := os.ReadDir(server.Dir); !holds(server, "a.txt", "1") || !holds(server, "a-*.txt", "2") || len(all) != 3+c.leftovers {
				t.Errorf("the folder holds %v", all)
			}
		})
	}
}

func TestAFileIsReplacedWhereNothingIsRenamedOverAnother(t *testing.T) {
	for name, start := range map[string]func(hubtest.T) *fileservers.Server{
		"vsftpd without rename":        vsftpd("cmds_denied=RNFR,RNTO"),
		"OpenSSH without rename":       openSSHWithout("rename,posix-rename"),
		"OpenSSH without posix-rename": openSSHWithout("posix-rename"),
	} {
		t.Run(name, func(t *testing.T) {
			server := start(t)
			hubtest.WriteFile(t, filepath.Join(server.Dir, "a"), "old")
			hub := sendThrough(t, server, "replace", "a", "new")
			hub.Await("the new file alone", func() bool { return holds(server, "*", "new") && holds(server, "a", "new") })
			hub.Stop()
		})
	}
}

func TestAMessageWaitsForAFolderThatTheAccountMayNotMake(t *testing.T) {
	for name, start := range map[string]func(hubtest.T) *fileservers.Server{
		"vsftpd": vsftpd("anon_mkdir_write_enable=NO"), "OpenSSH": openSSHWithout("mkdir"),
	} {
		t.Run(name, func(t *testing.T) {
			server := start(t)
			hub := sendThrough(t, server, "keep_both", "sub/a", "1")
			hub.AwaitLog("denied")
			hubtest.Must(t, os.Mkdir(filepath.Join(server.Dir, "sub"), 0o750))
			hub.Await("the file", func() bool { return holds(server, "sub/a", "1") })
			hub.Stop()
		})
	}
}

func TestAFolderThatVsftpdCannotOpenIsNotEmpty(t *testing.T) {
	server := vsftpd("anon_world_readable_only=YES")(t)
	hubtest.Must(t, os.Chmod(server.Dir, 0o711))
	hub := hubtest.New(t, fmt.Sprintf("flows: {in: {from: {url: %q, %s}, to: /queue/in}}", server.URL, server.Settings))
	if result := hubtest.Run(t, hub.Command("check", "--connect", hub.ConfigFile())); result.Code != 1 || !strings.Contains(result.Stderr, "failed to open directory") {
		t.Errorf("check --connect gave %+v", result)
	}
}
