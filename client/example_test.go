package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway"
)

// startHub gives each example a hub of its own. Beside `sluice serve`, the URL is
// sluice://guest:guest@127.0.0.1:16010.
func startHub() (url string, stop func()) {
	data, err := os.MkdirTemp("", "hub")
	check(err)
	config, err := gateway.Parse("sluice.yaml", []byte("listen: {native: '127.0.0.1:0'}"), gateway.Options{Data: data, NoListeners: true})
	check(err)
	hub, err := gateway.Start(context.Background(), config, slog.New(slog.DiscardHandler))
	check(err)
	return "sluice://guest:guest@" + hub.Addrs("native")[0].String(), func() { check(errors.Join(hub.Close(), os.RemoveAll(data))) }
}

func connect(options *client.Options) (_ context.Context, _ *client.Client, stop func()) {
	url, stopHub := startHub()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	c, err := client.Dial(ctx, url, options)
	check(err)
	return ctx, c, func() { cancel(); check(c.Close()); stopHub() }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	url, stop := startHub()
	defer stop()
	ctx := context.Background()

	c, err := client.Dial(ctx, url, nil)
	check(err)
	defer c.Close()

	order := client.Text("two boxes of nails")
	order.Properties.Set("total", message.Int(120))
	check(c.Send(ctx, "/queue/orders", order))

	orders, err := c.Subscribe(ctx, "/queue/orders", &client.SubscribeOptions{Selector: "total > 100"})
	check(err)
	defer orders.Close()
	for d, err := range orders.All(ctx) {
		check(err)
		fmt.Println(string(d.Body))
		check(d.Ack())
		break
	}
	// Output: two boxes of nails
}

func ExampleClient_Post() {
	ctx, c, stop := connect(nil)
	defer stop()

	for i := range 10_000 {
		reading, err := client.Map(map[string]int{"sensor": i})
		check(err)
		check(c.Post(ctx, "/queue/readings", reading, nil))
	}
	check(c.Flush(ctx)) // All are on disk.

	for m, err := range c.Browse(ctx, "/queue/readings", "") {
		check(err)
		fmt.Println(string(m.Body))
		break
	}
	// Output: {"sensor":0}
}

func ExampleClient_Request() {
	ctx, c, stop := connect(nil)
	defer stop()

	requests, err := c.Subscribe(ctx, "/queue/shout", nil)
	check(err)
	go func() {
		_ = requests.Handle(ctx, func(ctx context.Context, d *client.Delivery) error {
			return d.Reply(ctx, client.Text(strings.ToUpper(string(d.Body))))
		})
	}()

	reply, err := c.Request(ctx, "/queue/shout", client.Text("hello"))
	check(err)
	fmt.Println(string(reply.Body))
	// Output: HELLO
}

func ExampleOptions_interceptors() {
	ctx, c, stop := connect(&client.Options{
		OnSend: []client.SendInterceptor{func(_ context.Context, m *client.Message) error {
			m.Properties.Set("tenant", message.String("north"))
			return nil
		}},
		OnReceive: []client.ReceiveInterceptor{func(_ context.Context, d *client.Delivery) error {
			tenant, _ := d.Properties.Get("tenant")
			fmt.Println("a message for", tenant)
			return nil
		}},
	})
	defer stop()

	check(c.Send(ctx, "/queue/jobs", client.Text("job")))
	d, err := c.Get(ctx, "/queue/jobs", "")
	check(err)
	check(d.Ack())
	// Output: a message for north
}

func ExampleTx() {
	ctx, c, stop := connect(nil)
	defer stop()
	check(c.Send(ctx, "/queue/orders", client.Text("order 7")))
	order, err := c.Get(ctx, "/queue/orders", "")
	check(err)

	// The order is gone if and only if its invoice is there.
	tx, err := c.Begin(ctx)
	check(err)
	defer tx.Rollback()
	check(tx.Ack(order))
	check(tx.Send(ctx, "/queue/invoices", client.Text("invoice for "+string(order.Body))))
	check(tx.Commit(ctx))

	invoice, err := c.Get(ctx, "/queue/invoices", "")
	check(err)
	fmt.Println(string(invoice.Body))
	// Output: invoice for order 7
}

func ExampleTx_Prepare() {
	ctx, c, stop := connect(nil)
	defer stop()

	tx, err := c.Begin(ctx)
	check(err)
	check(tx.Send(ctx, "/queue/payments", client.Text("payment 7")))
	check(tx.Prepare(ctx, "payment-7"))
	// Here the program commits its database, with a record of the xid. After a
	// crash it commits the xids that have such a record, and rolls back the others.
	xids, err := c.Recover(ctx)
	check(err)
	for _, xid := range xids {
		fmt.Println("committing", xid)
		check(c.CommitPrepared(ctx, xid))
	}
	// Output: committing payment-7
}
