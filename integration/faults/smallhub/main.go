// Smallhub is `sluice serve` with sizes at which a few hundred messages are paged out and checkpointed.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway"
)

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	file, data := flags.String("config", "", "the configuration file"), flags.String("data", "", "the data folder")
	if len(os.Args) < 2 || os.Args[1] != "serve" || flags.Parse(os.Args[2:]) != nil {
		return errors.New("usage: smallhub serve --config FILE --data DIR")
	}
	journal.DefaultSizes.Checkpoint, journal.DefaultSizes.Block, journal.DefaultSizes.Resident = 256<<10, 16, 128

	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := gateway.Load(*file, gateway.Options{Data: *data})
	if err != nil {
		return err
	}
	hub, err := gateway.Start(stopping, config, nil)
	if err != nil {
		return err
	}
	<-stopping.Done()
	return hub.Close()
}
