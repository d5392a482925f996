package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
)

func migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate joram|rabbitmq FILE...",
		Short: "Print a configuration made from another broker's definitions",
		Long: `Print a configuration made from Joram's a3servers.xml and joramAdmin.xml, or from
the definitions that RabbitMQ exports. What could not be carried over is listed
on standard error. No hub needs to be running.`,
		Example: `  sluice migrate rabbitmq definitions.json > sluice.yaml
  sluice migrate joram a3servers.xml joramAdmin.xml > sluice.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && command.Migrations[args[0]] == nil {
				return fmt.Errorf("cannot migrate from %q; write joram or rabbitmq before the files", args[0])
			}
			return cobra.MinimumNArgs(2)(cmd, args)
		},
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return []cobra.Completion{"joram", "rabbitmq"}, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return command.Migrate(cmd.OutOrStdout(), cmd.ErrOrStderr(), args[0], args[1:])
		},
	}
}
