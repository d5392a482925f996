package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
)

func initCommand() *cobra.Command {
	var starter command.Init
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented starter configuration",
		Long: `Write a commented starter configuration to FILE, by default ./sluice.yaml, and
beside it sluice.schema.json, from which editors complete its keys. A FILE that
exists is left alone. With - the configuration goes to standard output.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				starter.File = args[0]
			}
			return starter.Run(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&starter.Data, "data", "data", "the data folder `DIR` that the file names")
	return cmd
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print a JSON Schema of the configuration, for editors",
		Example: "  sluice schema > sluice.schema.json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return command.Schema(cmd.OutOrStdout()) },
	}
}

func healthCommand() *cobra.Command {
	var ready bool
	cmd := clientCommand(&cobra.Command{Use: "health", Short: "Print the hub's problems, and fail if there are any", Args: cobra.NoArgs},
		func(ctx context.Context, c *command.Client, _ []string) error {
			if ready {
				return c.Ready(ctx)
			}
			return c.Health(ctx)
		})
	cmd.Flags().BoolVar(&ready, "ready", false, "only ask whether clients can be served, which needs no login; a flow's fault does not count")
	return cmd
}
