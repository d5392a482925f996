//go:build interop

package migrate

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// password is every user's.
const password = "secret"

// An entry is one item of RabbitMQ's definitions, which are lists of them by section.
type entry = map[string]any

// A broker is RabbitMQ, or a hub with the configuration that was made from it.
type broker struct {
	amqp, stomp, http string
	isHub             bool
}

// migrated gives RabbitMQ the definitions, and starts a hub on what it then exports.
func migrated(t *testing.T, rabbit *hubtest.Peer, definitions map[string][]entry) (old, hub broker) {
	file := filepath.Join(t.TempDir(), "definitions.json")
	hubtest.WriteFile(t, file, string(must(json.Marshal(definitions))))
	rabbit.Tool("rabbitmqctl", "eval", fmt.Sprintf("{ok, Text} = file:read_file(%q), ok = rabbit_definitions:import_raw(Text).", file))
	rabbit.Tool("rabbitmqctl", "export_definitions", file)
	// RabbitMQ exports no internal exchange.
	internal := slices.DeleteFunc(slices.Clone(definitions["exchanges"]), func(x entry) bool { return x["internal"] != true })
	second := filepath.Join(t.TempDir(), "internal.json")
	hubtest.WriteFile(t, second, string(must(json.Marshal(entry{"exchanges": internal}))))
	h := hubtest.Start(t, hubtest.Output(t, exec.Command(hubtest.Binary(t), "migrate", "rabbitmq", file, second)))
	return broker{amqp: rabbit.Addr("amqp"), stomp: rabbit.Addr("stomp")}, broker{h.Addr("amqp"), h.Addr("stomp"), h.Addr("http"), true}
}

// startManagement returns the address of RabbitMQ's HTTP API.
func startManagement(t *testing.T, rabbit *hubtest.Peer) string {
	port := hubtest.FreePort(t)
	rabbit.Tool("rabbitmqctl", "eval",
		fmt.Sprintf(`application:set_env(rabbitmq_management, tcp_config, [{ip, "127.0.0.1"}, {port, %d}], [{persistent, true}]).`, port))
	rabbit.Tool("rabbitmq-plugins", "enable", "rabbitmq_management")
	address := fmt.Sprint("127.0.0.1:", port)
	rabbit.AwaitPort(address)
	return address
}

// A login is a user in a virtual host of one broker.
type login struct {
	broker
	user, vhost string
}

func (l login) as(user string) login {
	l.user = user
	return l
}

// inChannel runs do on a connection of its own.
func (l login) inChannel(do func(*amqp.Channel) error) error {
	conn, err := amqp.DialConfig("amqp://"+l.user+":"+password+"@"+l.amqp, amqp.Config{Vhost: l.vhost})
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return do(channel)
}

var errNacked = errors.New("nacked")

// publish waits for the confirm, or for the reason why the channel was closed.
func publish(channel *amqp.Channel, exchange, key string, m amqp.Publishing) error {
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	if err := channel.Confirm(false); err != nil {
		return err
	}
	confirm, err := channel.PublishWithDeferredConfirm(exchange, key, false, false, m)
	switch {
	case err != nil || confirm.Wait():
		return err
	case channel.IsClosed():
		return <-closed
	}
	return errNacked
}

var errRefused = errors.New("refused")

// sendFrame logs in over STOMP, and waits for the receipt of one frame.
func (l login) sendFrame(command string, headers ...string) error {
	conn := must(net.Dial("tcp", l.stomp))
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(hubtest.Patience)))
	frames := bufio.NewReader(conn)
	exchange := func(frame, want string) error {
		must(io.WriteString(conn, frame+"\n\n\x00"))
		for {
			answer, _ := frames.ReadString(0) // a connection that ends is a refusal too
			switch command, _, _ := strings.Cut(strings.TrimSpace(answer), "\n"); command {
			case want:
				return nil
			case "MESSAGE":
			default:
				return errRefused
			}
		}
	}
	if err := exchange(fmt.Sprintf("CONNECT\naccept-version:1.2\nhost:%s\nlogin:%s\npasscode:%s", l.vhost, l.user, password), "CONNECTED"); err != nil {
		return err
	}
	return exchange(command+"\nreceipt:1\n"+strings.Join(headers, "\n"), "RECEIPT")
}

// request panics on an answer that is neither a success nor a refusal for want of rights.
func (l login) request(method, path, body string) error {
	r := must(http.NewRequest(method, "http://"+l.http+path, strings.NewReader(body)))
	r.SetBasicAuth(l.user, password)
	r.Header.Set("Content-Type", "application/json")
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	answer := string(must(io.ReadAll(response.Body)))
	switch status := response.StatusCode; {
	case status < 300:
		return nil
	case status == 401, status == 403, !l.isHub && (status == 404 || strings.Contains(answer, "ACCESS_REFUSED")):
		return errRefused
	}
	panic(fmt.Sprintf("%s %s: %s %s", method, path, response.Status, answer))
}
