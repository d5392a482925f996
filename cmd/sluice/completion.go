package main

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
)

// completeNames asks the hub for the names of one kind, or with none for all
// destinations, as a command's first argument.
func completeNames(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		flag := func(name string) string { return cmd.Flag(name).Value.String() }
		remote := command.Remote{Server: flag("server"), VHost: flag("vhost"), CAFile: flag("ca-file"), CertFile: flag("cert-file"), KeyFile: flag("key-file")}
		client, err := remote.Client(io.Discard, io.Discard)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		names := slices.DeleteFunc(client.Names(ctx, kind), func(name string) bool { return !strings.HasPrefix(name, typed) })
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
