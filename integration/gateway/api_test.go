//go:build unix

package gateway

import (
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func TestAConfirmedSendSurvivesAKillByteForByte(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "limits: {max_message_size: 3MiB}")
	body := strings.Repeat("\x00\xff\r\n", 3<<18)
	send := hub.Command("send", "blobs")
	send.Stdin = strings.NewReader(body)
	hubtest.Output(t, send)
	hub.Kill()
	hub.Start()

	send = hub.Command("send", "blobs")
	send.Stdin = strings.NewReader(body + "!")
	hubtest.Contains(t, hubtest.Run(t, send).Stderr, "limits.max_message_size")
	hubtest.Contains(t, hub.CLI("status", "--json"), `"name":"/queue/blobs","ready":1,`)
	if got := hub.CLI("receive", "blobs", "--raw", "--count", "1", "--wait", "1m"); got != body {
		t.Errorf("received %d bytes, which differ from the %d sent", len(got), len(body))
	}
}

func TestALostAnswerLosesNoMessage(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	guest := webAs(t, hub, "guest:guest")
	hub.CLI("send", "jobs", "one")
	receiver := "POST /api/v1/receivers/" + parse[api.Receiver](t, guest.do(201, "POST /api/v1/receivers?destination=jobs&lease=2s", "")).ID
	hubtest.Contains(t, guest.do(200, receiver+"/fetch?wait=30s", ""), `"body":"one"`)

	hubtest.Contains(t, hub.CLI("receive", "jobs", "--wait", "1m", "--json"), `"body":"one"`, `"redelivered":true`)
	guest.do(404, receiver+"/ack", `{"tags":[1]}`, "Content-Type: application/json")
	hubtest.Contains(t, hub.CLI("status", "--json"), `"name":"/queue/jobs","ready":0,"pending":0`)
}

func TestWhatCannotBePrintedStaysQueued(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	hub.CLI("send", "jobs", "one")
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	reader.Close()
	defer writer.Close()
	receive := hub.Command("receive", "jobs")
	receive.Stdout = writer
	if code := hubtest.Spawn(t, receive).Wait(); code != 1 {
		t.Errorf("exit code %d", code)
	}
	hubtest.Contains(t, hub.CLI("receive", "jobs"), "one")
}

func TestReceiveFollowsATopic(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	receive := hubtest.Spawn(t, hub.Command("receive", "/topic/news.*", "--count", "2", "--wait", "1m"))
	hub.Await("the subscription", func() bool { return strings.Contains(hub.CLI("send", "/topic/news.a", "one", "--json"), "true") })
	hub.CLI("send", "/topic/news.b", "two")
	if receive.Wait() != 0 || receive.Log() != "one\ntwo\n" {
		t.Errorf("received %q", receive.Log())
	}
}

func TestBadRequestsNameTheCause(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "queues: {tiny: {max_messages: 1}}")
	guest := webAs(t, hub, "guest:guest")
	const send = "POST /api/v1/messages?destination="
	guest.do(200, send+"tiny", "")
	hubtest.Contains(t, guest.do(507, send+"tiny", ""), "tiny")
	hubtest.Contains(t, guest.do(422, send+"a&prioirty=1", ""), "prioirty")
	hubtest.Contains(t, guest.do(422, send+"a&property=alone", ""), "NAME=VALUE")
	hubtest.Contains(t, guest.do(422, send+"a&ttl=soon", ""), "duration")
	hubtest.Contains(t, guest.do(422, send+"/qeue/a", ""), "/qeue/a")
	hubtest.Contains(t, guest.do(422, "POST /api/v1/receivers?destination=a&selector=a+%3D", ""), "selector")
	hubtest.Contains(t, guest.do(400, "POST /api/v1/receivers?destination=a&selector=a+LIKE+'x%'", ""), "%25")
	hubtest.Contains(t, guest.do(404, "POST /api/v1/flows/none/run", ""), "none")
}

func TestThePagesThatNeedNoLogin(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	hub.CLI("send", "orders", "x")
	nobody := webAs(t, hub, "")
	hubtest.Contains(t, nobody.do(200, "GET /", ""), "<h1>Sluice")
	nobody.do(200, "GET /healthz", "")
	hubtest.Contains(t, nobody.do(200, "GET /api/v1/openapi.json", ""), `"/receivers/{id}/fetch"`)
	hubtest.Contains(t, nobody.do(200, "GET /metrics", ""), `sluice_destination_ready_messages{destination="/queue/orders",vhost="/"} 1`)

	ws, _, err := websocket.Dial(t.Context(), hub.URL("/ws"), &websocket.DialOptions{Subprotocols: []string{"v12.stomp"}})
	if err != nil {
		t.Fatal(err)
	}
	client := stompOn(websocket.NetConn(t.Context(), ws, websocket.MessageText))
	defer client.Close()
	hubtest.Contains(t, client.login("guest", "guest"), "CONNECTED")
	ws.CloseRead(t.Context())
	hub.Stop()
}
