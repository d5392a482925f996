// Package dovecot runs Debian's Dovecot for interop tests and benchmarks, on
// loopback and without privileges. It is not API.
package dovecot

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Password is that of every account. Any user name has one.
const Password = "secret"

// A Server is stopped when its test ends.
type Server struct {
	*hubtest.Process
	// CAFile vouches for the server's certificate.
	CAFile string

	t         hubtest.T
	dir       string
	ports     map[string]int
	delivered int
}

const config = `
base_dir = {dir}/run
state_dir = {dir}/state
log_path = {dir}/log
listen = 127.0.0.1
protocols = imap pop3
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
ssl_cert = <{dir}/cert.pem
ssl_key = <{dir}/key.pem
disable_plaintext_auth = no
auth_failure_delay = 0
mail_location = maildir:~/Maildir
mail_max_userip_connections = 0
imap_logout_format = bodies=%{fetch_body_count}
passdb {
  driver = static
  args = password={password}
}
userdb {
  driver = static
  args = uid={user} gid={group} home={dir}/home/%u
}
service anvil {
  chroot =
  unix_listener anvil-auth-penalty {
    mode = 0
  }
}
`

const service = `
service %[1]s-login {
  chroot =
  inet_listener %[1]s {
    port = %[2]d
  }
  inet_listener %[1]ss {
    port = %[3]d
  }
}
`

// Start starts a server with IMAP and POP3, each with STARTTLS and with TLS. The
// settings are further lines of its configuration.
func Start(t hubtest.T, settings ...string) *Server {
	t.Helper()
	ca := hubtest.NewCA(t)
	s := &Server{t: t, CAFile: ca.CertFile, ports: map[string]int{}}
	// Not t.TempDir, which is closed to other users and too long for a socket's path.
	var err error
	s.dir, err = os.MkdirTemp("", "dovecot")
	s.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(s.dir) })
	s.mkdir("")

	command := []string{"/usr/sbin/dovecot", "-F", "-c", filepath.Join(s.dir, "dovecot.conf")}
	owner, err := user.Current()
	s.must(err)
	if owner.Uid == "0" {
		// Dovecot will not touch mail as root.
		owner, err = user.Lookup("nobody")
		s.must(err)
		command = append([]string{"setpriv", "--reuid", owner.Uid, "--regid", owner.Gid, "--clear-groups", "--pdeathsig", "keep"}, command...)
	}
	group, err := user.LookupGroupId(owner.Gid)
	s.must(err)
	text := strings.NewReplacer("{dir}", s.dir, "{user}", owner.Username, "{group}", group.Name, "{password}", Password).Replace(config)
	for _, protocol := range []string{"imap", "pop3"} {
		s.ports[protocol], s.ports[protocol+"s"] = hubtest.FreePort(t), hubtest.FreePort(t)
		text += fmt.Sprintf(service, protocol, s.ports[protocol], s.ports[protocol+"s"])
	}
	s.write("dovecot.conf", text+strings.Join(settings, "\n")+"\n")
	cert := ca.Server()
	for name, from := range map[string]string{"cert.pem": cert.CertFile, "key.pem": cert.KeyFile} {
		pem, err := os.ReadFile(from)
		s.must(err)
		s.write(name, string(pem))
	}

	s.Process = hubtest.Spawn(t, exec.Command(command[0], command[1:]...))
	t.Cleanup(func() {
		if log := s.log(); t.Failed() {
			t.Logf("Dovecot's log:\n%s", log[max(0, len(log)-8<<10):])
		}
	})
	for scheme := range s.ports {
		s.AwaitPort(s.Addr(scheme))
	}
	return s
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

// mkdir opens each folder on the way to the server's user.
func (s *Server) mkdir(path string) {
	dir := s.dir
	for name := range strings.SplitSeq(path, "/") {
		dir = filepath.Join(dir, name)
		s.must(os.MkdirAll(dir, 0o777))
		s.must(os.Chmod(dir, 0o777))
	}
}

func (s *Server) write(path, content string) {
	s.must(os.WriteFile(filepath.Join(s.dir, path), []byte(content), 0o644))
	s.must(os.Chmod(filepath.Join(s.dir, path), 0o644))
}

func (s *Server) log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log")) // it is missing until there is something to say
	return string(text)
}

// Addr returns the HOST:PORT for imap, imaps, pop3 or pop3s.
func (s *Server) Addr(scheme string) string { return fmt.Sprint("127.0.0.1:", s.ports[scheme]) }

// Settings returns how a flow reaches an account, as the inside of a YAML flow mapping.
func (s *Server) Settings(scheme, account string) string {
	return fmt.Sprintf(`url: "%s://%s@%s", password: %s, ca_file: %q`, scheme, account, s.Addr(scheme), Password, s.CAFile)
}

// Deliver puts mails in an account's INBOX, in order, as a delivery agent would.
func (s *Server) Deliver(account string, mails ...string) {
	s.t.Helper()
	maildir := "home/" + account + "/Maildir/"
	for _, folder := range []string{"tmp", "cur", "new"} {
		s.mkdir(maildir + folder)
	}
	for _, raw := range mails {
		s.delivered++
		name := fmt.Sprintf("%d.test,S=%d", 1_700_000_000+s.delivered, len(raw))
		s.write(maildir+"tmp/"+name, raw)
		s.must(os.Rename(filepath.Join(s.dir, maildir, "tmp", name), filepath.Join(s.dir, maildir, "new", name)))
	}
}

// Files returns the mails of a folder, whose names end in their flags. The
// folder is empty for INBOX, or else a dot and its name in modified UTF-7.
func (s *Server) Files(account, folder string) (files []string) {
	for _, state := range []string{"new", "cur"} {
		found, err := filepath.Glob(filepath.Join(s.dir, "home", account, "Maildir", folder, state, "*"))
		s.must(err)
		files = append(files, found...)
	}
	return files
}

// Bodies waits until that many of an account's IMAP sessions have ended, and
// returns how many bodies the server sent in each.
func (s *Server) Bodies(account string, sessions int) (counts []int) {
	s.t.Helper()
	logout := regexp.MustCompile(`imap\(` + regexp.QuoteMeta(account) + `\).* bodies=(\d+)`)
	var found [][]string
	s.Await("the sessions to end", func() bool {
		found = logout.FindAllStringSubmatch(s.log(), -1)
		return len(found) >= sessions
	})
	for _, match := range found {
		count, err := strconv.Atoi(match[1])
		s.must(err)
		counts = append(counts, count)
	}
	return counts
}
