package main

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/tomlfile"
)

func (h *hubClient) list() *cobra.Command {
	command := &cobra.Command{
		Use:   "ls [PREFIX]",
		Short: "List secrets, without their values",
		Long: "List secrets, without their values. With several filters, a secret must match them all.\n" +
			"--exposed-to and --read-by are one filter: it lists what any of those nodes and users has had.",
		Example: "  postern ls\n  postern ls app --json\n  postern ls --expiring 30d\n" +
			"  postern ls --unused --older-than 180d\n" +
			"  postern ls --exposed-to web1\n  postern ls --read-by alice --exposed-to db1 --exposed-to db2",
		Args:              cli.Args(0, 1),
		ValidArgsFunction: h.completeSecrets,
	}
	var request api.SearchRequest
	flags := command.Flags()
	expiring := flags.String("expiring", "", "only those that have expired, or will within this time, such as 30d")
	olderThan := flags.String("older-than", "", "only those whose value is older than this, such as 180d")
	flags.BoolVar(&request.Unused, "unused", false,
		"only those that no target, check, rotation or derived value uses, and nobody has read for 90 days")
	flags.BoolVar(&request.Removed, "removed", false, "list the names that have been removed instead")
	flags.StringArrayVar(&request.ExposedTo, "exposed-to", nil,
		"only those whose present value this node has had; may be repeated")
	flags.StringArrayVar(&request.ReadBy, "read-by", nil,
		"only those whose present value this user has read or set; may be repeated")
	_ = command.RegisterFlagCompletionFunc("exposed-to", h.completeAllNodes) // the flag exists
	command.MarkFlagsMutuallyExclusive("removed", "expiring")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if err := refuseEmptyFlags(command, "expiring", "older-than", "exposed-to", "read-by"); err != nil {
			return err
		}
		if *expiring != "" {
			request.Expiring = new(time.Duration)
			if *request.Expiring, err = tomlfile.ParseDuration(*expiring); err != nil {
				return cli.Misuse("--expiring: %w", err)
			}
		}
		if *olderThan != "" {
			if request.OlderThan, err = tomlfile.ParseDuration(*olderThan); err != nil {
				return cli.Misuse("--older-than: %w", err)
			}
		}
		filters := []string{"expiring", "older-than", "unused", "removed", "exposed-to", "read-by"}
		request.Prefix = strings.Join(args, "")
		if slices.ContainsFunc(filters, flags.Changed) {
			return h.search(command, request)
		}
		return show(h, command, api.List, request.Prefix, func(secrets []api.Listed) error {
			if len(secrets) == 0 && len(args) > 0 {
				cli.Say("No secret has that name, or lies in a folder of that name.")
			}
			return printListing(secrets)
		})
	}
	return command
}

// refuseEmptyFlags refuses an empty value. Otherwise an unset shell variable would turn a filter off.
func refuseEmptyFlags(command *cobra.Command, flags ...string) error {
	for _, name := range flags {
		flag := command.Flags().Lookup(name)
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(interface{ GetSlice() []string }); ok {
			values = repeated.GetSlice()
		}
		if flag.Changed && slices.Contains(values, "") {
			return cli.Misuse("--%s is empty", name)
		}
	}
	return nil
}

func (h *hubClient) search(command *cobra.Command, request api.SearchRequest) error {
	found, err := slowCall(h, command, "Searching", api.Search, request)
	if err != nil {
		return err
	}
	defer sayAll(found.Caveats)
	if h.asJSON {
		return cli.JSON(found.Secrets)
	}
	if len(found.Secrets) == 0 {
		cli.Say("No secret matches.")
	}
	return printListing(found.Secrets)
}

func sayAll(sentences []string) {
	for _, sentence := range sentences {
		cli.Say("%s", sentence)
	}
}

// printListing has columns for expiry and owner only if some secret has either.
func printListing(secrets []api.Listed) error {
	described := slices.ContainsFunc(secrets, func(l api.Listed) bool { return !l.Expires.IsZero() || l.Owner != "" })
	headings := []any{"NAME", "VERSION", "BYTES", "CHANGED", "BY"}
	if described {
		headings = append(headings, "EXPIRES", "OWNER")
	}
	table := cli.NewTable(append(headings, "")...)
	for _, l := range secrets {
		row := []any{l.Name, l.Number, l.Size, formatTime(l.Time), l.Actor}
		if l.Removed {
			row[2] = "removed"
		}
		if described {
			row = append(row, describeExpiry(l), cmp.Or(l.Owner, "-"))
		}
		age := ""
		if !l.Since.IsZero() && l.Time.Sub(l.Since) > 24*time.Hour {
			age = "the value is from " + l.Since.Local().Format(time.DateOnly)
		}
		derived := l.Origin.OrZero()
		derived.MovedFrom = ""
		table.Row(append(row, joinNotes(describeOrigin(&derived), age, l.Note))...)
	}
	return table.Print()
}

func describeExpiry(l api.Listed) string {
	switch left := time.Until(l.Expires); {
	case l.Expires.IsZero():
		return "-"
	case left < 0:
		return l.Expires.UTC().Format(time.DateOnly) + " (expired)"
	case left < 365*24*time.Hour:
		return l.Expires.UTC().Format(time.DateOnly) + " (in " + cli.Span(left) + ")"
	}
	return l.Expires.UTC().Format(time.DateOnly)
}
