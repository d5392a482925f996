//go:build interop

package steps

import (
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestThreeAgenciesExchangeXML(t *testing.T) {
	t.Parallel()
	hub := hubtest.New(t, "")
	port := func(protocol string) string {
		_, port, _ := net.SplitHostPort(hub.Addr(protocol))
		return port
	}
	example, ports := filepath.Join(hubtest.Root(t), "configs", "agencies"), strings.NewReplacer("5672", port("amqp"), "61613", port("stomp"))
	files, err := os.ReadDir(example)
	hubtest.Must(t, err)
	for _, file := range files {
		if !file.IsDir() {
			hubtest.WriteFile(t, filepath.Join(hub.Dir, file.Name()), ports.Replace(read(t, example, file.Name())))
		}
	}
	bin := t.TempDir()
	hubtest.Must(t, os.Symlink(hubtest.Binary(t), filepath.Join(bin, "sluice")))
	passwords := []string{"OPS_PASSWORD=ops", "CUSTOMS_PASSWORD=customs", "TAX_PASSWORD=tax", "POLICE_PASSWORD=police"}
	program := func(args ...string) *exec.Cmd {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = hub.Dir, append(append(os.Environ(), passwords...), "PATH="+bin+":"+os.Getenv("PATH"), "PYTHONUTF8=1")
		return cmd
	}
	as := func(agency string, args ...string) hubtest.Result {
		cmd := hub.Command(args...)
		cmd.Env = append(cmd.Env, "SLUICE_URL=http://"+agency+":"+agency+"@"+hub.Addr("http"))
		return hubtest.Run(t, cmd)
	}
	hubtest.Output(t, program("sh", "make-keys.sh"))
	hub.Env = passwords
	hub.Configure(read(t, example, "sluice.yaml"))
	hub.Start()

	declaration := read(t, example, "declaration.xml")
	hubtest.WriteFile(t, filepath.Join(hub.Dir, "invalid.xml"), strings.Replace(declaration, "1200.00", "plenty", 1))
	hubtest.Contains(t, hubtest.Run(t, program("/usr/bin/python3", "customs.py", "invalid.xml")).Stderr, "2-validate rejected", "plenty")
	hubtest.Contains(t, as("customs", "send", "/topic/declarations", declaration).Stderr, "1-authenticate rejected")

	customs := hubtest.Spawn(t, program("/usr/bin/python3", "customs.py", "declaration.xml"))
	const importer = "<importer>Müller &amp; Daughters</importer>"
	hubtest.Contains(t, hubtest.Output(t, program("php", "tax.php")), `signed by customs: <request declaration="D-1001" total="1500.00">`+importer+"</request>")
	hubtest.Contains(t, hubtest.Output(t, program("/usr/bin/python3", "police.py")), `signed by customs: <referral declaration="D-1001">`+importer+"<goods>Rosewood</goods></referral>")
	if customs.Wait() != 0 {
		t.Fatal(customs.Log())
	}
	hubtest.Contains(t, customs.Log(), `signed by tax: <assessment declaration="D-1001" duty="60.00"/>`, `signed by police: <clearance declaration="D-1001" granted="true" />`)

	hub.Restart()
	trail := as("customs", "audit", "search", "/topic/declarations", "--xpath", `/declaration[@id = "D-1001"]`, "--json").Stdout
	hubtest.Contains(t, trail, "Violin strings", `"jws":`)
	if strings.Count(trail, "Violin strings") != 1 {
		t.Errorf("the trail has what was refused: %s", trail)
	}
	hubtest.Contains(t, as("customs", "audit", "search", "customs.answers", "--sender", "tax", "--json").Stdout, "60.00")
	hubtest.Contains(t, as("police", "audit", "search", "police.referrals", "--json").Stdout, "Rosewood")
	hubtest.Contains(t, as("customs", "track", "show", "D-1001").Stdout, "/queue/tax.requests", "/queue/police.referrals", "acknowledged")
	if peek := as("tax", "audit", "search", "/topic/declarations"); peek.Stderr == "" || peek.Stdout != "" {
		t.Errorf("the tax office reads the trail of customs: %+v", peek)
	}
	hubtest.Contains(t, as("ops", "key", "list").Stdout, "main", "current", "/topic/declarations")
	hubtest.Contains(t, as("ops", "key", "reencrypt").Stdout, "Re-encrypted 0 messages")
	hub.Stop()

	stored := ""
	hubtest.Must(t, filepath.WalkDir(hub.DataDir(), func(path string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			stored += read(t, path)
		}
		return err
	}))
	for text, want := range map[string]bool{"D-1001": true, "Violin": false, "Rosewood": false, "Daughters": false, "duty=": false} {
		if strings.Contains(stored, text) != want {
			t.Errorf("that the data folder holds %q is %v", text, !want)
		}
	}
}
