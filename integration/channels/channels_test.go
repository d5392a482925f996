//go:build interop

package channels

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const config = `
users:
  admin: {password: admin, admin: true}
  visitor: {password: visitor}
community: {guest: visitor, scripts: owners}
`

func TestMembersNeedOnlyStockClients(t *testing.T) {
	hub := hubtest.Start(t, config)
	run := func(program ...string) {
		t.Helper()
		hubtest.Output(t, exec.Command(program[0], append(program[1:], hub.Addr("stomp"), hub.Addr("amqp"))...))
	}
	crash := func() {
		hub.Kill()
		hub.Start()
	}
	run("/usr/bin/python3", "testdata/members.py", "begin")
	crash()
	run("php", "testdata/member.php")
	crash()
	run("/usr/bin/python3", "testdata/members.py", "end")

	hub.Stop()
	err := filepath.WalkDir(hub.DataDir(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte("password-of-")) {
			t.Errorf("%s holds a password", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
