package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
)

func printHubs(hubs api.Hubs) error { return writeHubs(os.Stdout, hubs) }

func writeHubs(w io.Writer, hubs api.Hubs) error {
	if len(hubs.Members) == 0 {
		_, err := fmt.Fprintln(w, "This hub is alone. To add another, run `postern hub invite NAME`.")
		return err
	}
	table := cli.NewTable("HUB", "ROLE", "VAULT", "VERSION", "BEHIND", "CONTACT", "URL")
	var notes []string
	for _, m := range hubs.Members {
		table.Row(m.Name, cli.State(m.Role), cli.State(cmp.Or(m.Vault, "-")), cmp.Or(m.Version, "-"), m.Lag, cli.Ago(m.LastContact), m.URL)
		notes = append(notes, describeMember(m)...)
	}
	if err := table.PrintTo(w); err != nil {
		return err
	}
	fmt.Fprintln(w)
	printMembership(w, &hubs, hubs.Stale)
	for _, note := range notes {
		fmt.Fprintln(w, cli.Text(note))
	}
	return nil
}

// describeMember has a sentence for each thing that would go wrong if m took over.
func describeMember(m api.HubMember) (notes []string) {
	if m.Fault != "" {
		notes = append(notes, m.Name+": "+m.Fault+".")
	}
	if m.Vault == api.Locked && m.Role != api.HubUnreachable {
		notes = append(notes, m.Name+" is locked, so it cannot deliver: run `postern unlock` on it.")
	}
	if m.ConfigDiffers != nil {
		notes = append(notes, "The config of "+m.Name+" differs in "+strings.Join(m.ConfigDiffers, ", ")+".")
	}
	for _, line := range m.Upkeep {
		notes = append(notes, "On "+m.Name+": "+line)
	}
	if m.ShutOutBy != nil {
		notes = append(notes, m.Name+" is not in the hub_addresses of "+names.Summarise(m.ShutOutBy)+".")
	}
	return notes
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
