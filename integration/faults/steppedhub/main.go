// Steppedhub is `sluice serve` with a clock that a test can set. The file "clock" in
// its working folder holds the distance from the machine's clock, such as -24h.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/internal/clock"
)

func main() {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	file, data := flags.String("config", "", "the configuration file"), flags.String("data", "", "the data folder")
	if len(os.Args) < 2 || os.Args[1] != "serve" || flags.Parse(os.Args[2:]) != nil {
		log.Fatal("usage: steppedhub serve --config FILE --data DIR")
	}

	var offset atomic.Int64
	follow := func() {
		text, _ := os.ReadFile("clock") // missing or half written, it changes nothing
		if d, err := time.ParseDuration(string(text)); err == nil && offset.Swap(int64(d)) != int64(d) {
			log.Printf("the clock is off by %s.", d)
		}
	}
	follow()
	// Round drops the monotonic reading, which would hide a step from every comparison.
	clock.Now = func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) }

	config, err := gateway.Load(*file, gateway.Options{Data: *data})
	if err == nil {
		_, err = gateway.Start(context.Background(), config, nil)
	}
	if err != nil {
		log.Fatal(err)
	}
	for range time.Tick(10 * time.Millisecond) {
		follow()
	}
}
