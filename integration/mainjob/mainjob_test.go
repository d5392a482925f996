//go:build interop

// Package mainjob runs the example that docs/first-flow.md walks through, with real
// clients, on the binary that each way of installing gives.
package mainjob

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/integration/mailserver"
)

func startExample(t *testing.T, binary, mailServer string) *hubtest.Hub {
	hub := hubtest.New(t, hubtest.ReadFile(t, "configs", "files-in-mail-out.yaml"))
	hub.Binary, hub.Env = binary, []string{"SMTP_URL=smtp://" + mailServer}
	hubtest.Must(t, os.Mkdir(filepath.Join(hub.Dir, "inbox"), 0o755))
	hub.Start()
	return hub
}

// runMainJob has a dropped file reach pika, and a message from PHP leave as mail.
func runMainJob(t *testing.T, binary string) {
	addr := hubtest.FreeAddr(t)
	mails := mailserver.Start(t, addr)
	hub := startExample(t, binary, addr)

	const name = "reçu n°1 [scan].pdf"
	content := strings.Repeat("%PDF\x00\xff\r\n", 100_000)
	path := filepath.Join(hub.Dir, "inbox", name)
	hubtest.WriteFile(t, path, content)
	var got struct {
		Name string
		Size int
		Body []byte
	}
	printed := hubtest.Output(t, exec.Command("/usr/bin/python3", "testdata/consume.py", hub.AMQPURL()))
	hubtest.Must(t, json.Unmarshal([]byte(printed), &got))
	if got.Name != name || got.Size != len(content) || string(got.Body) != content {
		t.Errorf("pika got %q, with file_size %d and %d bytes; want %q and its %d bytes", got.Name, got.Size, len(got.Body), name, len(content))
	}
	hub.Await("the file to be deleted", func() bool {
		_, err := os.Stat(path)
		return errors.Is(err, os.ErrNotExist)
	})
	hub.AwaitEmpty("/queue/files")

	sendFromPHP(t, hub)
	expectOneMail(t, hub, mails)
}

var parcel = mailserver.Mail{
	From: "hub@example.org", To: []string{"zoe@example.org"},
	Subject: "Commande n° 42: expédiée", Text: "Bonjour Zoé,\n.\nvotre colis est parti.",
}

func sendFromPHP(t *testing.T, hub *hubtest.Hub) {
	hubtest.Output(t, exec.Command("php", "testdata/send.php", hub.Addr("stomp"), parcel.To[0], parcel.Subject, parcel.Text))
}

func TestMailOutlastsAnAbsentServerAndAKill(t *testing.T) {
	t.Parallel()
	addr := hubtest.FreeAddr(t)
	hub := startExample(t, hubtest.Binary(t), addr)
	sendFromPHP(t, hub)
	hub.Kill()
	mails := mailserver.Start(t, addr)
	hub.Start()
	expectOneMail(t, hub, mails)
}

func expectOneMail(t *testing.T, hub *hubtest.Hub, mails <-chan mailserver.Mail) {
	hub.Await("a mail", func() bool { return len(mails) > 0 })
	hub.AwaitEmpty("/queue/mail")
	hub.Stop()
	if len(mails) != 1 {
		t.Errorf("%d mails were sent", len(mails))
	}
	if diff := cmp.Diff(parcel, <-mails); diff != "" {
		t.Error(diff)
	}
}
