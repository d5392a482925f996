package main

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
	"github.com/sluicemq/sluice/core/channels/community"
)

// communityCommand has a command for each request: what it needs are its arguments, and the rest its flags.
func communityCommand() *cobra.Command {
	fields := map[string]reflect.StructField{}
	for f := range reflect.TypeFor[community.Arguments]().Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		fields[name] = f
	}
	all := parentCommand("community", "Manage members, channels, mailboxes, alliances and subjects, and search the directories")
	all.Example = `  sluice community create weather --subjects climate --open
  sluice community admit weather bob --access read
  sluice community configure weather --settings @settings.yaml
  sluice community audit weather --action start --keep '{for: 30d}'`
	for _, verb := range community.Verbs() {
		cmd := &cobra.Command{Use: strings.Join(append([]string{verb.Name}, strings.ToUpper(strings.Join(verb.Needs, " "))), " "), Short: verb.Summary, Args: cobra.ExactArgs(len(verb.Needs))}
		for _, name := range verb.Takes {
			doc := strings.TrimSuffix(fields[name].Tag.Get("doc"), ".")
			switch flag, doc := strings.ReplaceAll(name, "_", "-"), strings.ToLower(doc[:1])+doc[1:]; {
			case name == "password":
				cmd.Flags().Bool("ask-password", false, "ask for the member's password, or read it from standard input")
			case fields[name].Type == reflect.TypeFor[*bool]():
				cmd.Flags().Bool(flag, false, doc)
			case slices.Contains(command.NestedArguments, name):
				cmd.Flags().String(flag, "", doc+"; `YAML`, JSON or @FILE")
			case name == "subjects":
				cmd.Flags().String(flag, "", doc+", with commas between")
			default:
				cmd.Flags().String(flag, "", doc)
			}
		}
		all.AddCommand(clientCommand(cmd, func(ctx context.Context, c *command.Client, args []string) error {
			given := map[string]string{}
			for i, name := range verb.Needs {
				given[name] = args[i]
			}
			for _, name := range verb.Takes {
				if flag := cmd.Flags().Lookup(strings.ReplaceAll(name, "_", "-")); flag != nil && flag.Changed {
					given[name] = flag.Value.String()
				}
			}
			askPassword, _ := cmd.Flags().GetBool("ask-password") // false if there is no such flag
			return c.Community(ctx, verb.Name, given, askPassword)
		}))
	}
	return all
}
