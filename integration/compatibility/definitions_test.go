package compatibility

import (
	"errors"
	"os"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/integration/hubtest"
)

var definitionThings = []thing{
	{"durable-subscription", func(s session) {
		pager, err := s.client.Subscribe(s.ctx(), "/topic/alerts.*", &client.SubscribeOptions{Name: "pager", Durable: true, Selector: "region = 'north'"})
		s.must(err)
		pager.Close()
		s.send("/topic/alerts.disk", from("north", "old"))
	}, func(s session) {
		s.send("/topic/alerts.fan", from("south", "not selected"), from("north", "new"))
		s.drain("/subscription/pager", "old", "new")
	}},
	{"declared-exchanges-and-bindings", func(s session) {
		s.amqp(func(channel *amqp.Channel) {
			s.must(channel.ExchangeDeclare("events", "topic", true, false, false, false, nil))
			s.must(channel.ExchangeDeclare("regions", "headers", true, false, false, false, nil))
			_, err := channel.QueueDeclare("north", true, false, false, false, amqp.Table{"x-max-priority": int32(5)})
			s.must(err)
			s.must(channel.ExchangeBind("regions", "order.#", "events", false, nil))
			s.must(channel.QueueBind("north", "", "regions", false, amqp.Table{"x-match": "all", "region": "north"}))
			s.must(channel.Tx())
			s.must(channel.PublishWithContext(s.ctx(), "events", "order.old", false, false,
				amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{"region": "north"}, Body: []byte("old")}))
			s.must(channel.TxCommit())
		})
	}, func(s session) {
		// Only under x-max-priority does a priority of 1 go before none.
		urgent := from("north", "urgent")
		urgent.Priority = message.PriorityOf(1)
		s.send("/exchange/events/order.new", from("south", "other header"), urgent)
		s.send("/exchange/events/refund.new", from("north", "other key"))
		if d := s.drain("north", "urgent", "old")[1]; d.Destination.String() != "/exchange/events/order.old" {
			s.Errorf("it was sent to %s", d.Destination)
		}
	}},
	{"pause", func(s session) {
		s.send("held", client.Text("waiting"))
		s.api("POST", "/pause?destination=held&what=consumption", "")
	}, func(s session) {
		s.api("GET", "/destination?name=held", "", `"paused":["consumption"]`)
		s.drain("held")
		s.api("POST", "/resume?destination=held&what=consumption", "")
		s.drain("held", "waiting")
	}},
	{"source-key", func(s session) {
		takeScan(s, "old scan")
	}, func(s session) {
		// A flow takes the oldest file first, so one that had lost its key would begin with old.txt.
		hubtest.WriteFile(s, filepath.Join(s.hub.Dir, "new.txt"), "new scan")
		s.must(os.Rename(filepath.Join(s.hub.Dir, "new.txt"), filepath.Join(s.hub.Dir, "inbox", "new.txt")))
		s.api("POST", "/flows/scans/run", "")
		takeScan(s, "new scan")
	}},
	{"run-time-definitions", func(s session) {
		s.api("PUT", "/queues/carts", `{"max_messages": 1}`)
		s.api("PUT", "/exchanges/work", `{"type": "direct", "bindings": [{"to": "/queue/carts", "key": "new"}]}`)
		s.api("PUT", "/groups/sellers", `{"write": ["/exchange/work*"]}`)
		s.api("PUT", "/users/shop", `{"password": "shop-password", "groups": ["sellers"], "read": ["/queue/carts"]}`)
	}, func(s session) {
		s.api("GET", "/changes", "", `"target":"user shop"`)
		s.as("shop", "", func(s session) {
			s.send("/exchange/work/new", client.Text("cart"))
			if err := s.client.Send(s.ctx(), "/exchange/work/new", client.Text("one too many")); !errors.Is(err, client.ErrFull) {
				s.Errorf("sending past max_messages gave %v", err)
			}
			if _, err := s.client.Get(s.ctx(), "dead", ""); !errors.Is(err, client.ErrForbidden) {
				s.Errorf("reading without the right gave %v", err)
			}
			s.drain("carts", "cart")
		})
	}},
	{"virtual-host", func(s session) {
		s.api("PUT", "/vhosts/lab", "{}")
		s.send("samples", client.Text("not in the lab"))
		s.as("admin", "lab", func(s session) { s.send("samples", client.Text("in the lab")) })
	}, func(s session) {
		s.drain("samples", "not in the lab")
		s.as("admin", "lab", func(s session) { s.drain("samples", "in the lab") })
	}},
	{"channel", func(s session) {
		s.api("POST", "/community/enable", "{}")
		s.api("POST", "/community/register", `{"member": "customs", "password": "customs-password"}`)
		s.api("POST", "/community/register", `{"member": "tax", "password": "tax-password"}`)
		s.api("POST", "/community/create", `{"as": "customs", "channel": "tariffs", "open": true}`)
		s.api("POST", "/community/join", `{"as": "tax", "channel": "tariffs"}`)
		s.as("customs", "", func(s session) { s.send("/topic/sluice.channel.tariffs", client.Text("old post")) })
	}, func(s session) {
		s.api("POST", "/community/describe", `{"channel": "tariffs"}`, `"owner":"customs"`, `"open":true`)
		s.as("customs", "", func(s session) { s.send("/topic/sluice.channel.tariffs", client.Text("new post")) })
		s.as("tax", "", func(s session) {
			post := s.drain("sluice.inbox.tax", "old post", "new post")[0]
			if channel, _ := post.Properties.Get("channel"); channel.String() != "tariffs" || post.UserID != "customs" {
				s.Errorf("the post is from %q in %q", post.UserID, channel)
			}
		})
	}},
}

func from(region, body string) *client.Message {
	return &client.Message{Body: []byte(body), Properties: message.Properties{{Name: "region", Value: message.String(region)}}}
}

// takeScan waits for the flow's next message, which must have that body.
func takeScan(s session, want string) {
	s.Helper()
	scans, err := s.client.Subscribe(s.ctx(), "scans", nil)
	s.must(err)
	defer scans.Close()
	d, err := scans.Next(s.ctx())
	s.must(err)
	if string(d.Body) != want {
		s.Fatalf("the flow took %q, want %q", d.Body, want)
	}
	s.must(d.AckWait(s.ctx()))
}
