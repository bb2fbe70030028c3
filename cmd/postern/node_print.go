package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/cli"
)

func list(words []string) string { return cmp.Or(strings.Join(words, ","), "-") }

func labelList(labels map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		words = append(words, key+"="+labels[key])
	}
	return list(words)
}

func printNodes(nodes []api.Node) error {
	table := cli.NewTable("NODE", "MODE", "STATE", "SEEN", "GRANTS", "LABELS", "VERSION")
	for _, node := range nodes {
		table.Row(node.Name, node.Mode, cli.State(node.State), cli.Ago(node.LastSeen),
			list(node.Grants), labelList(node.Labels), cmp.Or(node.Host.Version, "-"))
	}
	return table.Print()
}

func printNode(node api.Node) error { return printNodes([]api.Node{node}) }

func printNodeDetail(node api.NodeDetail) error {
	table := cli.NewTable("name", node.Name)
	table.Row("id", node.ID)
	table.Row("state", cli.State(node.State))
	if node.Reason != "" {
		table.Row("why", node.Reason)
	}
	table.Row("mode", node.Mode+" "+node.Endpoint)
	table.Row("host", node.Host.Name+" "+node.Host.Platform+" "+node.Host.Version)
	table.Row("enrolled", formatTime(node.Enrolled))
	table.Row("last seen", cli.Ago(node.LastSeen))
	if node.Endpoint != "" {
		table.Row("last polled", cli.Ago(node.LastPolled))
	}
	table.Row("grants", list(node.Grants))
	for _, grant := range node.GrantedBy {
		table.Row("", describeGrant(grant))
	}
	table.Row("labels", labelList(node.Labels))
	if node.RequireApproval {
		table.Row("approval", "required")
	}
	if node.Ephemeral > 0 {
		table.Row("ephemeral",
			"removed after "+cli.Span(node.Ephemeral)+" of silence, counted while the hub hears other nodes")
	}
	if node.Rotating {
		table.Row("keys", "it has not switched to the new ones yet")
	}
	for _, source := range node.Sources {
		table.Row("source", source.Target+" for "+source.Name)
	}
	if node.ConfigFault != "" {
		table.Row("config", "it runs on its last good one: "+node.ConfigFault)
	}
	for _, l := range node.Leftovers {
		table.Row(leftOver, describeLeftover(l))
	}
	table.Row("received", list(node.Received))
	if err := table.Print(); err != nil || len(node.Targets) == 0 {
		return err
	}
	fmt.Println()
	table = cli.NewTable("TARGET", "STATE", "SECRETS", "WHY")
	for _, t := range node.Targets {
		table.Row(t.Name, cli.State(t.State), strings.Trim(fmt.Sprint(t.Selectors), "[]"), t.Reason)
	}
	return table.Print()
}
