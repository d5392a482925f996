package command

import (
	"fmt"
	"io"

	"github.com/sluicemq/sluice/gateway/migrate"
)

// Migrations are the brokers whose definitions can be converted.
var Migrations = map[string]func(files ...string) (migrate.Result, error){
	"joram":    migrate.Joram,
	"rabbitmq": migrate.RabbitMQ,
}

// Migrate prints the configuration to out, and what it lacks to notes.
func Migrate(out, notes io.Writer, broker string, files []string) error {
	result, err := Migrations[broker](files...)
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		fmt.Fprintln(notes, printable(note.Error()))
	}
	_, err = out.Write(result.Config)
	return err
}
