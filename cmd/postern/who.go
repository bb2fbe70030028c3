package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
)

func (h *hubClient) who() *cobra.Command {
	return &cobra.Command{
		Use:               "who NAME",
		Short:             "Show where a secret is, and at which version",
		Example:           "  postern who app/DB_PASSWORD",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeSecrets,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.Who, args[0], printUsage)
		},
	}
}

func printUsage(who api.Usage) error {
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
		table.Row(l.Node+"/"+l.Target, fmt.Sprint("as of revision ", l.Sent.Revision), leftOver,
			describeLeftover(l.Leftover))
	}
	for _, check := range who.Checks {
		table.Row("check "+check, "logs in with it")
	}
	for _, rotation := range who.AdminOf {
		table.Row("rotation "+rotation, "logs in with it as the admin user")
	}
	for _, name := range who.Derived {
		if _, stopped := slices.BinarySearch(who.Stopped, name); stopped {
			table.Row(name, "is derived from it, but STOPPED")
		} else {
			table.Row(name, "is derived from it")
		}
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
	if who.Stopped != nil {
		fmt.Printf("What uses %s has an earlier value: `postern ls` says why.\n", names.Summarise(who.Stopped))
	}
	if why := who.Origin.OrZero().WhyStopped(); why != "" {
		fmt.Printf("It has stopped following %s: %s.\n", strings.Join(who.Origin.Sources, ", "), why)
	} else if who.Origin.IsDerived() {
		fmt.Printf("It follows %s.\n", strings.Join(who.Origin.Sources, ", "))
	}
	return table.Print()
}
