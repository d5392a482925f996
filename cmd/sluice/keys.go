package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
)

func keyCommand() *cobra.Command {
	var fallback string
	reencrypt := clientCommand(&cobra.Command{Use: "reencrypt", Short: "Store each message under the key that its destination now has", Args: cobra.NoArgs},
		func(ctx context.Context, c *command.Client, _ []string) error { return c.Reencrypt(ctx, fallback) })
	reencrypt.Flags().StringVar(&fallback, "key", "", "the `NAME` of a key for encrypted messages whose destination no longer has one")
	return parentCommand("key", "Make encryption keys, see which are needed, and re-encrypt",
		&cobra.Command{
			Use: "new [FILE]", Short: "Make a key, and print it or write it to a new file that only you can read", Args: cobra.MaximumNArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				return command.NewKey(cmd.OutOrStdout(), append(args, "")[0])
			},
		},
		clientCommand(&cobra.Command{Use: "list", Short: "List the keys, and count the messages that need each", Args: cobra.NoArgs},
			func(ctx context.Context, c *command.Client, _ []string) error { return c.Keys(ctx) }),
		reencrypt)
}
