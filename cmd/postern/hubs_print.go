package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"postern/internal/api"
	"postern/internal/cli"
)

func printHubs(hubs api.Hubs) error { return writeHubs(os.Stdout, hubs) }

func writeHubs(w io.Writer, hubs api.Hubs) error {
	if hubs.Stale != nil && hubs.Stale.Removed {
		printMembership(w, nil, hubs.Stale)
		return nil
	}
	if len(hubs.Members) == 0 {
		_, err := fmt.Fprintln(w,
			"This hub is alone. To add another, run `postern hub invite NAME` on the one with the vault, "+
				"and `postern hub join` on the new one.")
		printHubInvites(w, hubs.Invites)
		return err
	}
	table := cli.NewTable("HUB", "ROLE", "VAULT", "VERSION", "BEHIND", "CONTACT", "URL")
	var notes []string
	for _, m := range hubs.Members {
		var behind any = m.Lag
		if m.Vault == "" { // it has not been heard
			behind = "-"
		}
		table.Row(m.Name, cli.State(m.Role), cli.State(cmp.Or(m.Vault, "-")), cmp.Or(m.Version, "-"), behind,
			cli.Ago(m.LastContact), m.URL)
		notes = append(notes, m.Notes()...)
	}
	if err := table.PrintTo(w); err != nil {
		return err
	}
	fmt.Fprintln(w)
	printMembership(w, nil, hubs.Stale)
	fmt.Fprintln(w, cli.Text(hubs.Count()))
	for _, note := range notes {
		fmt.Fprintln(w, cli.Text(note))
	}
	printHubInvites(w, hubs.Invites)
	return nil
}

func printHubInvites(w io.Writer, invites []api.OpenHubInvite) {
	for _, invite := range invites {
		fmt.Fprintf(w, "A token for %s is open for %s more. To cancel it, run `postern hub remove %[1]s`.\n",
			cli.Text(invite.Name), cli.Span(time.Until(invite.Expires)))
	}
}

// printMembership prints nothing for a hub that is alone.
func printMembership(w io.Writer, hubs *api.Hubs, stale *api.Stale) {
	if stale != nil {
		fmt.Fprintln(w, cli.Text(stale.Describe(cli.Ago)))
	}
	if hubs != nil {
		fmt.Fprintln(w, cli.Text(hubs.Describe()))
	}
}
