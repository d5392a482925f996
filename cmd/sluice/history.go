package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/internal/command"
)

// historyCommands are those of auditing, retention and tracking.
func historyCommands() []*cobra.Command {
	audit := recordCommand("audit", "Keep and search all that goes through a destination", "suspend", "resume")
	audit.AddCommand(keptCommand("audit", "search DEST", "Search an audit trail", `  sluice audit search orders --since 2026-01-01 --sender shop
  sluice audit search /topic/claims --content-type '*/xml' --xpath '/claim[total > 1000]' --json`))
	retain := recordCommand("retain", "Keep a topic's messages for subscribers that come later", "push", "pull")
	retain.AddCommand(keptCommand("retain", "read DEST", "Read what a topic retains, and take nothing", `  sluice retain read /topic/prices --from 30m
  sluice retain read /topic/prices --from 4711 --follow --json`))
	track := recordCommand("track", "Keep and show what happens to each message", "suspend", "resume")
	track.AddCommand(journeyCommand())
	return []*cobra.Command{audit, retain, pullCommand(), track}
}

var recordActions = map[string]string{
	"start":   "Begin, or change how much is kept",
	"suspend": "Keep nothing new until resumed",
	"resume":  "Undo a suspend",
	"push":    "Deliver to subscribers as messages come, starting with those that they have not pulled",
	"pull":    "Deliver to a subscriber only when it asks",
	"end":     "Keep nothing new; what is there stays until it passes the bounds",
	"discard": "End, and delete what has been kept",
}

func recordCommand(record, short string, own ...string) *cobra.Command {
	all := parentCommand(record, short)
	all.AddCommand(clientCommand(&cobra.Command{Use: "list [DEST]", Short: "List the destinations that have it", Args: cobra.MaximumNArgs(1)},
		func(ctx context.Context, c *command.Client, args []string) error {
			return c.ListRecords(ctx, record, optionalArgument(args, 0))
		}))
	for _, action := range append(own, "start", "end", "discard") {
		change := &command.RecordChange{Record: record, Action: action}
		cmd := clientCommand(&cobra.Command{Use: action + " DEST", Short: recordActions[action], Args: cobra.ExactArgs(1)},
			func(ctx context.Context, c *command.Client, args []string) error {
				change.Destination = args[0]
				return c.ChangeRecord(ctx, *change)
			})
		switch action {
		case "start":
			cmd.Example = "  sluice " + record + " start /topic/prices --for 30d --max-bytes 1GiB"
			cmd.Flags().StringVar(&change.For, "for", "", "keep each entry for this `DURATION`, such as 30d")
			cmd.Flags().StringVar(&change.MaxBytes, "max-bytes", "", "keep up to this `SIZE`, such as 1GiB")
		case "discard":
			cmd.Flags().BoolVarP(&change.Yes, "yes", "y", false, "do not ask, as a terminal is asked")
		}
		all.AddCommand(cmd)
	}
	return all
}

func keptCommand(record, use, short, example string) *cobra.Command {
	search := command.RecordSearch{Record: record}
	cmd := clientCommand(&cobra.Command{Use: use, Short: short, Example: example, Args: cobra.ExactArgs(1)},
		func(ctx context.Context, c *command.Client, args []string) error {
			search.Destination = args[0]
			return c.SearchRecord(ctx, search)
		})
	flags := cmd.Flags()
	flags.StringVar(&search.Since, "since", "", "only from this `TIME` on: RFC 3339, a date in UTC, or an age such as 2h")
	flags.StringVar(&search.Until, "until", "", "only before this `TIME`")
	flags.StringVar(&search.From, "from", "", "begin at this `OFFSET`: first, last, next, a position, a time or an age")
	flags.StringVar(&search.Sender, "sender", "", "only what this `USER` sent")
	flags.StringVar(&search.ContentType, "content-type", "", "only this `TYPE`, in which * is any text")
	flags.StringVar(&search.Text, "text", "", "only bodies that contain this `TEXT`")
	flags.StringVar(&search.XPath, "xpath", "", "only XML bodies of which this `EXPRESSION` is true")
	flags.StringVar(&search.Selector, "selector", "", "only the messages that match this JMS `SELECTOR`")
	flags.UintVarP(&search.Limit, "limit", "n", 0, "stop after `N` messages (default 100, or all with --json or --follow)")
	flags.BoolVar(&search.NewestFirst, "newest-first", false, "go backward from the latest")
	flags.BoolVarP(&search.Follow, "follow", "f", false, "go on with new messages as they come")
	cmd.MarkFlagsMutuallyExclusive("follow", "newest-first")
	return cmd
}

func pullCommand() *cobra.Command {
	var topic string
	var count uint
	cmd := clientCommand(&cobra.Command{
		Use:     "pull DEST",
		Short:   "Hand a subscriber the messages that topics in pull mode have left in its queue",
		Example: "  sluice pull /subscription/reports --count 10",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, c *command.Client, args []string) error {
		return c.Pull(ctx, args[0], topic, count)
	})
	cmd.Flags().StringVar(&topic, "topic", "", "only the messages of this `TOPIC`")
	cmd.Flags().UintVarP(&count, "count", "n", 0, "at most `N` messages (default all)")
	return cmd
}

func journeyCommand() *cobra.Command {
	var destination string
	var limit uint
	cmd := clientCommand(&cobra.Command{
		Use:   "show [ID]",
		Short: "Show a message's journey, or those of the latest",
		Long: `Show a message's journey. ID is its sender's message id, its correlation id, its
W3C trace id, or any id that the hub has given it. With none, the latest are shown.`,
		Example: "  sluice track show order-7\n  sluice track show --destination orders --limit 3",
		Args:    cobra.MaximumNArgs(1),
	}, func(ctx context.Context, c *command.Client, args []string) error {
		return c.ShowJourneys(ctx, optionalArgument(args, 0), destination, limit)
	})
	cmd.Flags().StringVar(&destination, "destination", "", "look only at this tracked `DEST`")
	cmd.Flags().UintVarP(&limit, "limit", "n", 20, "at most `N` journeys, up to 100")
	return cmd
}
