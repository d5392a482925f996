package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
)

func clusterCommand() *cobra.Command {
	cmd := clientCommand(&cobra.Command{Use: "cluster", Short: "Show a cluster's nodes, leaders and lag; move a virtual host or remove a node", Args: cobra.NoArgs},
		func(ctx context.Context, c *command.Client, _ []string) error { return c.Cluster(ctx) })

	var yes bool
	remove := clientCommand(&cobra.Command{Use: "remove NODE", Short: "Take a node out of the cluster, and build its replicas again on the others", Args: cobra.ExactArgs(1)},
		func(ctx context.Context, c *command.Client, args []string) error {
			return c.RemoveNode(ctx, args[0], yes)
		})
	remove.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")

	cmd.AddCommand(remove, clientCommand(&cobra.Command{
		Use: "move VHOST NODE", Short: "Have another node serve a virtual host, whose clients then connect again", Args: cobra.ExactArgs(2),
	}, func(ctx context.Context, c *command.Client, args []string) error {
		return c.HandOver(ctx, args[0], args[1])
	}))
	return cmd
}
