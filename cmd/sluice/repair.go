package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/gateway"
)

func verifyCommand() *cobra.Command {
	return folderCommand("verify", "Check a stopped hub's data folder, changing nothing", gateway.Verify)
}

func repairCommand() *cobra.Command {
	return folderCommand("repair", "Salvage a damaged data folder, keeping the original", gateway.Repair)
}

func folderCommand(name, short string, run func(dir string, report io.Writer) error) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: name + " --data DIR", Short: short,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if dir == "" {
				return errors.New("name the data folder with --data")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return run(dir, cmd.OutOrStdout()) },
	}
	cmd.Flags().StringVar(&dir, "data", "", "the data folder `DIR`")
	return cmd
}
