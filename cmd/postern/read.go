package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }

func (h *hubClient) history() *cobra.Command {
	return &cobra.Command{
		Use:               "history NAME",
		Short:             "List a secret's versions, and say which is current",
		Example:           "  postern history app/DB_PASSWORD",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeSecrets,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.History, args[0], printHistory)
		},
	}
}

func printHistory(versions []api.Version) error {
	var current uint64
	for _, v := range versions {
		if v.State == "" {
			current = max(current, v.Number)
		}
	}
	table := cli.NewTable("VERSION", "REVISION", "BYTES", "TIME", "BY", "STATE", "")
	for _, v := range versions {
		var size any = v.Size
		if v.Removed {
			size = "removed"
		}
		state, denial := cli.State(v.State), ""
		if v.Number == current {
			state = "current"
		}
		if v.DeniedBy != "" {
			denial = "denied by " + v.DeniedBy
		}
		if v.Retired {
			denial = joinNotes(denial, "retired")
		}
		table.Row(v.Number, v.Revision, size, stamp(v.Time), v.Actor, cli.State(joinNotes(string(state), denial)), describeOrigin(v.Origin))
	}
	return table.Print()
}

func (h *hubClient) who() *cobra.Command {
	return &cobra.Command{
		Use:               "who NAME",
		Short:             "Show where a secret is, and at which version",
		Example:           "  postern who app/DB_PASSWORD",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeSecrets,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.Who, args[0], printWhereabouts)
		},
	}
}

func printWhereabouts(who api.Usage) error {
	table, receivers := cli.NewTable(), 0
	for _, use := range who.Targets {
		has := "no version"
		switch {
		case use.Unknown:
			has, use.Reason = "unknown", joinNotes("this hub has no record of what its file has", use.Reason)
		case use.OverriddenBy != "":
			has = "overridden"
		case use.Version != 0:
			has = fmt.Sprint("version ", use.Version)
		}
		if use.OverriddenBy == "" {
			receivers++
		}
		table.Row(use.Node+"/"+use.Name, has, cli.State(use.State), joinNotes(describeOverride(use), use.Reason))
	}
	for _, l := range who.Leftovers {
		table.Row(l.Node+"/"+l.Target, fmt.Sprint("as of revision ", l.Sent.Revision), leftOver, describeLeftover(l.Leftover))
	}
	for _, check := range who.Checks {
		table.Row("check "+check, "logs in with it")
	}
	for _, rotation := range who.AdminOf {
		table.Row("rotation "+rotation, "logs in with it as the admin user")
	}
	for _, name := range who.Derived {
		table.Row(name, "is derived from it")
	}
	for _, user := range who.ReachedThroughDerived {
		table.Row(user, "uses a value that is derived from it")
	}
	if who.Version == 0 {
		fmt.Printf("%s is not set, and is selected by %s.\n", who.Name, cli.Count(len(who.Targets), "target"))
	} else {
		fmt.Printf("%s is at version %d, and goes to %s.\n", who.Name, who.Version, cli.Count(receivers, "target"))
	}
	if who.ReachedThroughDerived != nil {
		fmt.Printf("Through derived values it reaches %d more.\n", len(who.ReachedThroughDerived))
	}
	if why := who.Origin.OrZero().WhyStopped(); why != "" {
		fmt.Printf("It has stopped following %s: %s.\n", strings.Join(who.Origin.Sources, ", "), why)
	} else if who.Origin.IsDerived() {
		fmt.Printf("It follows %s.\n", strings.Join(who.Origin.Sources, ", "))
	}
	return table.Print()
}
