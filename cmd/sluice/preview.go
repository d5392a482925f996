package main

import (
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
)

func previewCommand() *cobra.Command {
	var preview command.Preview
	cmd := &cobra.Command{
		Use:   "preview FLOW [BODY]",
		Short: "Print what a flow would send for BODY, or standard input, without sending it",
		Example: `  sluice preview notify '{"customer": {"email": "zoe@example.org"}}' --property order_id=7
  sluice preview notify --config shop.yaml < order.json`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			preview.Flow = args[0]
			if len(args) > 1 {
				preview.Body = &args[1]
			}
			return preview.Run(cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags, m := cmd.Flags(), &preview.Message
	flags.StringVarP(&preview.File, "config", "c", "", "the configuration `FILE` (default ./sluice.yaml)")
	flags.StringVar(&preview.VHost, "vhost", "/", "the virtual host's `NAME`")
	flags.StringArrayVarP(&preview.Properties, "property", "p", nil, "a property, as `K=V`; may be repeated")
	flags.StringVar(&m.ContentType, "content-type", "", "the body's media `TYPE`")
	flags.StringVar(&m.ID, "message-id", "", "the sender's own `ID` for the message")
	flags.StringVar(&m.CorrelationID, "correlation-id", "", "the `ID` of the request that this answers")
	flags.StringVar(&m.ReplyTo, "reply-to", "", "the `DEST` for an answer")
	flags.StringVar(&m.Type, "type", "", "the application's `NAME` for this kind of message")
	return cmd
}
