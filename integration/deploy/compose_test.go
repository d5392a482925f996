//go:build interop

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/fileservers"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/integration/mailserver"
)

type service struct {
	Build                    struct{ Context string }
	Environment              map[string]string
	Ports, Profiles, Volumes []string
	StopGracePeriod          time.Duration `yaml:"stop_grace_period"`
}

// services returns what Compose makes of docker-compose.yml, which it also validates.
func services(t *testing.T) map[string]service {
	noVariables := filepath.Join(t.TempDir(), "env")
	hubtest.WriteFile(t, noVariables, "")
	cmd := exec.Command("/usr/bin/docker-compose", "--env-file", noVariables, "--profile", "cluster", "config")
	cmd.Dir, cmd.Env = hubtest.Root(t), []string{"PATH=/usr/bin"}
	var project struct{ Services map[string]service }
	hubtest.Must(t, yaml.Unmarshal([]byte(hubtest.Output(t, cmd)), &project))
	return project.Services
}

// hub prepares the service with its own environment and the file that it mounts, in
// which local servers stand in for the other services.
func (s service) hub(t *testing.T, local *strings.Replacer) *hubtest.Hub {
	source, target, _ := strings.Cut(s.Volumes[0], ":")
	if want := instruction(t, "WORKDIR") + "/sluice.yaml:ro"; target != want {
		t.Fatalf("the configuration is mounted as %s, not %s", target, want)
	}
	text, err := os.ReadFile(source)
	hubtest.Must(t, err)
	config := local.Replace(string(text))
	for _, host := range regexp.MustCompile(`(\w[\w.-]*):\d+\b`).FindAllStringSubmatch(config, -1) {
		if host[1] != "127.0.0.1" {
			t.Fatalf("no local server stands in for %s", host[0])
		}
	}
	hub := hubtest.New(t, config)
	for name, value := range s.Environment {
		hub.Env = append(hub.Env, name+"="+local.Replace(value))
	}
	return hub
}

func TestComposeWiresFTPMailAndRabbitMQ(t *testing.T) {
	all := services(t)
	ftpUser, ftpPassword, _ := strings.Cut(all["ftp"].Environment["USERS"], "|")
	rabbitUser, rabbitPassword := all["rabbitmq"].Environment["RABBITMQ_DEFAULT_USER"], all["rabbitmq"].Environment["RABBITMQ_DEFAULT_PASS"]
	env := all["hub"].Environment
	if _, ok := all["mail"]; !ok || env["FTP_PASSWORD"] != ftpPassword || env["RABBITMQ_PASSWORD"] != rabbitPassword {
		t.Fatalf("the hub's environment does not fit the services: %+v", all)
	}
	env["RABBITMQ_PASSWORD"] = "guest"

	ftp, rabbit, mailAddr := fileservers.Vsftpd(t, fileservers.FTPOptions{}), hubtest.RabbitMQ(t), hubtest.FreeAddr(t)
	mails := mailserver.Start(t, mailAddr)
	hub := all["hub"].hub(t, strings.NewReplacer(
		"ftp://"+ftpUser+"@ftp:21/", ftp.URL, rabbitUser+"@rabbitmq:5672", "guest@"+rabbit.Addr("amqp"), "mail:1025", mailAddr))
	hub.Start()

	const rows = "article,count\r\nbolt,200\r\n"
	hubtest.WriteFile(t, filepath.Join(ftp.Dir, "monday.csv"), rows)
	if got := hub.Receive("uploads"); got != rows {
		t.Errorf("/queue/uploads has %q", got)
	}
	hub.Await("a mail", func() bool { return len(mails) > 0 })
	if mail := <-mails; mail.Subject != "Uploaded: monday.csv" || mail.Files["monday.csv"] != rows {
		t.Errorf("the mail is %+v", mail)
	}

	hub.AwaitEmpty("/queue/uploads.rabbitmq")
	conn, err := amqp.Dial(rabbit.AMQPURL())
	hubtest.Must(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	hubtest.Must(t, err)
	upload, _, err := channel.Get("uploads", true)
	hubtest.Must(t, err)
	if string(upload.Body) != rows {
		t.Errorf("RabbitMQ has %q", upload.Body)
	}
	_, err = channel.QueueDeclare("orders", true, false, false, false, nil)
	hubtest.Must(t, err)
	hubtest.Must(t, channel.PublishWithContext(t.Context(), "", "orders", false, false, amqp.Publishing{Body: []byte("order 7")}))
	if got := hub.Receive("orders"); got != "order 7" {
		t.Errorf("/queue/orders has %q", got)
	}
	hub.Await("every flow to be healthy", func() bool { return hubtest.Run(t, hub.Command("health")).Code == 0 })
}

func TestComposeClusterOutlivesANode(t *testing.T) {
	all, names := services(t), []string{"node-a", "node-b", "node-c"}
	var addresses []string
	for _, name := range names {
		addresses = append(addresses, name+":6222", hubtest.FreeAddr(t))
	}
	var nodes []*hubtest.Hub
	for _, name := range names {
		node := all[name].hub(t, strings.NewReplacer(addresses...))
		node.Launch()
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.Await("the health check to pass", func() bool { return hubtest.Run(t, node.Command("health", "--ready")).Code == 0 })
	}
	nodes[0].CLI("send", "orders", "order 7")
	nodes[0].Kill()
	nodes[1].Await("another node to show the message", func() bool {
		return strings.Contains(hubtest.Run(t, nodes[1].Command("browse", "orders")).Stdout, "order 7")
	})
}
