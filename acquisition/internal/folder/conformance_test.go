package folder_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/file"
	"github.com/sluicemq/sluice/acquisition/ftp"
	"github.com/sluicemq/sluice/acquisition/internal/folder"
	"github.com/sluicemq/sluice/acquisition/sftp"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/remote/remotetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A place is a folder and a source for it.
type place struct {
	t        *testing.T
	scheme   acquisition.Scheme
	config   acquisition.Config
	settings *folder.Settings
	moveTo   func(subfolder string)
	dir      string
	setDown  func(bool)
	cutAfter func(int)
}

// places are the kinds of folder that every test with everywhere runs on. A new
// source that is built on this package adds a row, and one to removingPlaces.
var places = map[string]func(*testing.T) *place{"file": local, "ftp": overFTP(remotetest.FTPOptions{}), "sftp": overSFTP}

func local(t *testing.T) *place {
	p, c := &place{t: t, scheme: file.Scheme(), dir: filepath.Join(t.TempDir(), "in")}, new(file.Config)
	must(t, os.Mkdir(p.dir, 0o750))
	c.URL = "file:" + filepath.ToSlash(p.dir)
	p.config, p.settings = c, &c.Settings
	p.moveTo = func(subfolder string) { c.MoveTo = filepath.Join(p.dir, subfolder) }
	up := p.dir
	p.setDown = func(down bool) {
		to := map[bool]string{false: up, true: up + ".away"}[down]
		must(t, os.Rename(p.dir, to))
		p.dir = to
	}
	return p
}

func served(t *testing.T, s *remotetest.Server, scheme acquisition.Scheme, c acquisition.Config) *place {
	c.Common().Settings = endpoint.Settings{URL: s.URL, User: remotetest.User, Password: remotetest.Password, CAFile: s.CAFile}
	return &place{t: t, scheme: scheme, config: c, dir: s.Dir, setDown: s.SetDown, cutAfter: s.CutAfter}
}

func overFTP(options remotetest.FTPOptions) func(*testing.T) *place {
	return func(t *testing.T) *place {
		c := new(ftp.Config)
		p := served(t, remotetest.FTP(t, options), ftp.Scheme(), c)
		p.settings, p.moveTo = &c.Settings, func(subfolder string) { c.MoveTo = subfolder }
		return p
	}
}

func overSFTP(t *testing.T) *place { return onSFTP(t, remotetest.SFTP(t)) }

func onSFTP(t *testing.T, s *remotetest.Server) *place {
	c := new(sftp.Config)
	c.HostKey = []string{s.HostKey}
	p := served(t, s, sftp.Scheme(), c)
	p.settings, p.moveTo = &c.Settings, func(subfolder string) { c.MoveTo = subfolder }
	return p
}

// write makes a file appear whole.
func (p *place) write(name, content string) {
	p.t.Helper()
	name, temporary := filepath.Join(p.dir, name), filepath.Join(p.t.TempDir(), "new")
	must(p.t, os.MkdirAll(filepath.Dir(name), 0o750))
	must(p.t, os.WriteFile(temporary, []byte(content), 0o600))
	must(p.t, os.Rename(temporary, name))
}

func (p *place) files(glob string) []string {
	names, err := filepath.Glob(filepath.Join(p.dir, glob))
	must(p.t, err)
	return names
}

func (p *place) harness() *sourcetest.Harness {
	return sourcetest.NewHarness(p.t, p.scheme, p.config, policy.Config{})
}

func (p *place) start() *sourcetest.Harness { return p.harness().Start() }

func TestConformance(t *testing.T) {
	for _, c := range []struct {
		name, after string
		scheme      acquisition.Scheme
		open        func(*testing.T) *place
	}{
		{"file", "keep", file.Scheme(), local},
		{"file", "delete", file.Scheme(), local},
		{"file", "move", file.Scheme(), local},
		{"ftp", "keep", ftp.Scheme(), overFTP(remotetest.FTPOptions{})},
		{"ftp", "move", ftp.Scheme(), overFTP(remotetest.FTPOptions{MLSD: true})},
		{"ftps", "delete", ftp.Scheme(), overFTP(remotetest.FTPOptions{TLS: "implicit", NAT: true})},
		{"sftp", "delete", sftp.Scheme(), overSFTP},
	} {
		t.Run(c.name+" "+c.after, func(t *testing.T) {
			t.Parallel()
			sourcetest.Run(t, c.scheme, func(t *testing.T) sourcetest.FarEnd {
				p := c.open(t)
				far := sourcetest.FarEnd{Config: p.config, Add: p.write, SetDown: p.setDown, CutAfter: p.cutAfter}
				p.settings.After = c.after
				if c.after != "keep" {
					far.Left = func() int { return len(p.files("item*")) }
				}
				if c.after == "move" {
					p.moveTo("done")
				}
				return far
			})
		})
	}
}
