//go:build interop

package acquisition_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/integration/fileservers"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func flows(t *testing.T, hub *hubtest.Hub) map[string]flow.Status {
	t.Helper()
	var status struct{ Flows []flow.Status }
	hubtest.Must(t, json.Unmarshal([]byte(hub.CLI("status", "--json")), &status))
	byName := map[string]flow.Status{}
	for _, f := range status.Flows {
		byName[f.Name] = f
	}
	return byName
}

// awaitPoll returns once a poll that began after the call has ended.
func awaitPoll(t *testing.T, hub *hubtest.Hub, name string) {
	t.Helper()
	before := flows(t, hub)[name].Polls
	hub.Await("two polls", func() bool { return flows(t, hub)[name].Polls >= before+2 })
}

// expectFiles empties a queue, which must hold each file once, by path.
func expectFiles(t *testing.T, hub *hubtest.Hub, queue string, want map[string]string) {
	t.Helper()
	seen := map[string]bool{}
	output := hub.CLI("receive", queue, "--json", "--count", fmt.Sprint(len(want)), "--wait", "1m")
	awaitPoll(t, hub, queue)
	output += hub.CLI("receive", queue, "--json", "--count", "0", "--wait", "0s")
	for line := range strings.Lines(output) {
		var m struct {
			Properties struct {
				Path string `json:"file_path"`
			}
			Body   string
			Binary []byte `json:"body_base64"`
		}
		hubtest.Must(t, json.Unmarshal([]byte(line), &m))
		path := m.Properties.Path
		if content, ok := want[path]; !ok || seen[path] || content != m.Body+string(m.Binary) {
			t.Fatalf("%s: %q is repeated, unwanted or damaged", queue, path)
		}
		seen[path] = true
	}
	if len(seen) != len(want) {
		t.Fatalf("%s: %d of %d files came", queue, len(seen), len(want))
	}
}

func glob(t *testing.T, parts ...string) []string {
	names, err := filepath.Glob(filepath.Join(parts...))
	hubtest.Must(t, err)
	return names
}

func TestFilesComeFromRealServers(t *testing.T) {
	vsftpd := func(options fileservers.FTPOptions) func(hubtest.T) *fileservers.Server {
		return func(t hubtest.T) *fileservers.Server { return fileservers.Vsftpd(t, options) }
	}
	for name, start := range map[string]func(hubtest.T) *fileservers.Server{
		"ftp behind NAT": vsftpd(fileservers.FTPOptions{NAT: true}),
		"explicit ftps":  vsftpd(fileservers.FTPOptions{TLS: "explicit"}),
		"implicit ftps":  vsftpd(fileservers.FTPOptions{TLS: "implicit"}),
		"sftp":           fileservers.OpenSSH,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			want := map[string]string{"empty.csv": "", "reçu [1] *.csv": "a\r\nb\n", "2026/01/large.csv": strings.Repeat("\x00\xff\r\n", 200_000)}
			for name, content := range want {
				hubtest.WriteFile(t, filepath.Join(server.Dir, name), content)
			}
			hubtest.WriteFile(t, filepath.Join(server.Dir, "other.txt"), "unwanted")
			hubtest.WriteFile(t, filepath.Join(server.Dir, "huge.csv"), strings.Repeat("x", 2<<20))
			hub := hubtest.New(t, fmt.Sprintf(`
limits: {max_message_size: 1MiB}
flows:
  in:
    from: {url: %q, %s, pattern: "*.csv", recursive: true, every: 200ms, settle: 100ms, after: move, move_to: done}
    to: /queue/in
`, server.URL, server.Settings))
			hub.CLI("check", "--connect", hub.ConfigFile())

			server.Kill()
			if result := hubtest.Run(t, hub.Command("check", "--connect", hub.ConfigFile())); result.Code != 1 || !strings.Contains(result.Stderr, "connection refused") {
				t.Errorf("with the server down, check --connect gave %+v", result)
			}
			hub.Start()
			hub.Await("the outage to show", func() bool { return flows(t, hub)["in"].State == flow.Retrying })
			server.Start()
			expectFiles(t, hub, "in", want)

			for name := range want {
				_, err := os.Stat(filepath.Join(server.Dir, "done", name))
				hubtest.Must(t, err)
			}
			if left, s := glob(t, server.Dir, "*.*"), flows(t, hub)["in"]; len(left) != 2 || !strings.Contains(s.Error, "huge.csv") {
				t.Errorf("the folder holds %q, and the flow is %+v", left, s)
			}
			hub.Stop() // an open session would outlive sshd
		})
	}
}

// Files come in waves, and each kill follows the first sign that a wave is being
// taken, so that the kills fall in the midst of fetching, storing and clearing.
func TestAThousandFilesArriveOnceThroughTwentyKills(t *testing.T) {
	const kills, wave = 20, 50
	ftp, sftp, local := fileservers.Vsftpd(t, fileservers.FTPOptions{}), fileservers.OpenSSH(t), t.TempDir()
	const pace = "every: 20ms, settle: 0s"
	hub := hubtest.New(t, fmt.Sprintf(`
flows:
  keep: {to: /queue/keep, from: {url: "file://%[1]s/keep", %[2]s}}
  delete: {to: /queue/delete, from: {url: "file://%[1]s/delete", after: delete, %[2]s}}
  ftp: {to: /queue/ftp, from: {url: %[3]q, %[4]s, after: delete, %[2]s}}
  sftp: {to: /queue/sftp, from: {url: %[5]q, %[6]s, after: move, move_to: done, %[2]s}}
`, local, pace, ftp.URL, ftp.Settings, sftp.URL, sftp.Settings))
	dirs := map[string]string{"keep": filepath.Join(local, "keep"), "delete": filepath.Join(local, "delete"), "ftp": ftp.Dir, "sftp": sftp.Dir}
	cleared := []string{dirs["delete"], dirs["ftp"], dirs["sftp"]}

	random, want := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for kill := range kills {
		var names []string
		for i := range wave {
			name := fmt.Sprintf("%04d.txt", kill*wave+i)
			names, want[name] = append(names, name), strings.Repeat(name, random.IntN(2000))
			for _, dir := range dirs {
				hubtest.WriteFile(t, filepath.Join(dir, "."+name), want[name])
			}
		}
		hub.Start()
		for _, name := range names {
			for _, dir := range dirs {
				hubtest.Must(t, os.Rename(filepath.Join(dir, "."+name), filepath.Join(dir, name)))
			}
		}
		if kill%4 == 3 {
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		} else {
			awaitGone(t, filepath.Join(cleared[kill%4], names[0]))
		}
		hub.Kill()
	}
	hub.Start()
	for name := range dirs {
		expectFiles(t, hub, name, want)
	}
	for _, dir := range cleared {
		if left := glob(t, dir, "*.txt"); len(left) > 0 {
			t.Errorf("%d files were left, such as %s", len(left), left[0])
		}
	}
	if moved := glob(t, sftp.Dir, "done", "*"); len(moved) != len(want) {
		t.Errorf("%d files were moved", len(moved))
	}
}

// awaitGone looks far more often than hubtest's waits do.
func awaitGone(t *testing.T, file string) {
	t.Helper()
	for deadline := time.Now().Add(hubtest.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		if _, err := os.Stat(file); err != nil {
			return
		}
	}
	t.Fatalf("%s was never cleared", file)
}
