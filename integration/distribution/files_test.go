//go:build interop

package distribution_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/fileservers"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestFilesReachRealServers(t *testing.T) {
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
			server := start(t)
			hub := hubtest.Start(t, fmt.Sprintf(`
queues: {out: {max_deliveries: 1}, dead: {}}
flows:
  out: {from: /queue/out, retry: 100ms, to: {url: "%s/drop", name: "{{.name}}", %s}}
`, strings.TrimSuffix(server.URL, "/"), server.Settings))
			hub.CLI("check", "--connect", hub.ConfigFile())
			send := func(name, body string) {
				command := hub.Command("send", "out", "--property", "name="+name)
				command.Stdin = strings.NewReader(body)
				hubtest.Output(t, command)
			}
			large := strings.Repeat("\x00\xff\r\n\n", 600_000)
			server.Kill()
			send("2026/01/reçu 1.bin", large)
			hub.AwaitLog("connection refused")
			server.Start()
			send("empty", "")
			send("empty", "second")
			for _, bad := range []string{"../outside", "2026/01", "empty/below"} {
				send(bad, "bad")
				equal(t, fmt.Sprint(receive(t, hub, "dead").Headers["name"]), bad)
			}

			drop := filepath.Join(server.Dir, "drop")
			names, _ := filepath.Glob(filepath.Join(drop, "*"))
			if len(names) != 3 {
				t.Fatalf("the folder holds %q", names)
			}
			for name, want := range map[string]string{filepath.Join(drop, "2026/01/reçu 1.bin"): large, names[1]: "", names[2]: "second"} {
				if got, err := os.ReadFile(name); err != nil || string(got) != want {
					t.Errorf("%s has %d bytes, want %d: %v", name, len(got), len(want), err)
				}
			}
			hub.Stop() // an open session would outlive sshd
		})
	}
}

func TestAnFTPQueueCopiesAFileFarLargerThanItsMemory(t *testing.T) {
	const size = 2<<30 + 3
	defer func(usual time.Duration) { hubtest.Patience = usual }(hubtest.Patience)
	hubtest.Patience *= 4 // syncing this much takes minutes on a busy disk
	server := fileservers.Vsftpd(t, fileservers.FTPOptions{})
	file, err := os.Create(filepath.Join(server.Dir, "big.bin"))
	if err == nil {
		_, err = file.WriteAt([]byte("end"), size-3)
	}
	if err != nil || file.Close() != nil {
		t.Fatal(err)
	}
	u, _ := url.Parse(server.URL)
	hub := hubtest.Start(t, `
users:
  guest: {password: guest, admin: true}
  reader: {password: pw, read: /queue/copied}
  other: {password: pw, read: /queue/answers, write: "*"}
queues: {copied: {}, answers: {}}
flows:
  fetch: {from: /queue/transfers, to: {url: "download:copies", hosts: "`+u.Host+`", destination: /queue/copied}}
`)
	hub.CLI("send", "transfers", "", "--reply-to", "/queue/answers", "-p", "url=ftp://"+u.Host+"/big.bin;type=i", "-p", fmt.Sprint("crc=", size), "-p", "ack=true")
	pointer := receive(t, hub, "copied").Headers
	equal(t, fmt.Sprint(pointer["file_size"], receive(t, hub, "answers").Headers["ok"]), fmt.Sprint(size, true))

	whole, err := http.Get(strings.Replace(hub.URL(fmt.Sprint(pointer["copy_url"])), "//", "//reader:pw@", 1))
	if err != nil {
		t.Fatal(err)
	}
	defer whole.Body.Close()
	if n, err := io.Copy(io.Discard, whole.Body); n != size || err != nil {
		t.Fatalf("fetched %d bytes: %v", n, err)
	}

	call := func(method, user string) string {
		request, _ := http.NewRequestWithContext(t.Context(), method, hub.URL(fmt.Sprint(pointer["copy_url"])), nil)
		request.SetBasicAuth(user, "pw")
		request.Header.Set("Range", "bytes=-3")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusPartialContent {
			return strconv.Itoa(response.StatusCode)
		}
		body, _ := io.ReadAll(response.Body)
		return string(body) + " " + response.Header.Get("Content-Disposition")
	}
	equal(t,
		[]string{call("GET", "stranger"), call("GET", "other"), call("DELETE", "other"), call("GET", "reader"), call("DELETE", "reader"), call("GET", "reader")},
		[]string{"401", "403", "403", "end attachment; filename=big.bin", "204", "404"})

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", hub.Pid()))
	if err != nil {
		t.Fatal(err)
	}
	if peak, _ := strconv.ParseInt(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1], 10, 64); peak<<10 > size/4 {
		t.Errorf("the hub held %d MiB", peak>>10)
	} else {
		t.Logf("the hub held %d MiB", peak>>10)
	}
}
