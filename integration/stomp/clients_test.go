//go:build interop

package stomp_test

import (
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Each program under clients/ makes its own checks, and exits 0 if all hold.
func TestStockClients(t *testing.T) {
	hub := hubtest.Start(t, "")
	host, port, err := net.SplitHostPort(hub.Addr("stomp"))
	if err != nil {
		t.Fatal(err)
	}
	for name, command := range map[string][]string{
		"stomp.py":   {"/usr/bin/python3", "clients/stomp_py.py", host, port},
		"PHP":        {"php", "clients/pecl.php", host, port},
		"Net::Stomp": {"perl", "clients/net_stomp.pl", host, port},
		"Ruby":       {"ruby", "clients/gem.rb", host, port},
	} {
		t.Run(name, func(t *testing.T) { hubtest.Output(t, exec.Command(command[0], command[1:]...)) })
	}
	t.Run("stompjs", func(t *testing.T) {
		url := "ws://" + hub.Addr("http") + "/ws"
		if out := hubtest.Output(t, exec.Command("node", "clients/stompjs.mjs", url)); !strings.Contains(out, "done") {
			t.Fatalf("the program stopped early: %s", out)
		}
	})
}

func TestTheManualsJavaScriptConnects(t *testing.T) {
	hub := hubtest.Start(t, `users: {shop: {password: "..."}}`)
	hubtest.Contains(t, hubtest.Output(t, exec.Command("node", "--input-type=module", "--eval", `
import * as StompJs from "@stomp/stompjs";
import WebSocket from "ws";
globalThis.WebSocket = WebSocket;
const client = `+hub.Aim(hubtest.Blocks(t, "stomp.md", "js")[0])+`
client.reconnectDelay = 0;
client.onStompError = (frame) => console.log(frame.headers.message);
client.onConnect = () => { console.log("logged in over", client.webSocket.protocol); client.deactivate(); };
client.activate();`)), "logged in over v12.stomp")
}
