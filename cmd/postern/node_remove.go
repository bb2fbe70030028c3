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

// onNodes is a command whose arguments are names of nodes, or labels.
func (h *hubClient) onNodes(command *cobra.Command, request *api.NodesRequest) *cobra.Command {
	command.Args, command.ValidArgsFunction = cli.Args(1, -1), h.completeNodes
	command.Flags().BoolVar(&request.Offline, "offline", false, "leave out the nodes that are online")
	command.Flags().BoolVar(&request.DryRun, "dry-run", false, "only list the nodes")
	return command
}

func (h *hubClient) revokeNodes() *cobra.Command {
	var request api.NodesRequest
	return h.onNodes(&cobra.Command{
		Use:     "revoke {NODE...|KEY=VALUE...}",
		Short:   "Cut nodes off at once, and list the secrets to change",
		Example: "  postern node revoke web1\n  postern node revoke role=web env=staging --dry-run",
		RunE: func(command *cobra.Command, args []string) error {
			request.Nodes = args
			// The JSON for one name is one object, and for anything else a list.
			if len(args) == 1 && !strings.Contains(args[0], "=") && !request.Offline && !request.DryRun {
				return show(h, command, api.Revoke, args[0], func(node api.Departed) error {
					return printDeparted("Revoked", request, []api.Departed{node})
				})
			}
			return show(h, command, api.RevokeNodes, request, func(nodes []api.Departed) error {
				return printDeparted("Revoked", request, nodes)
			})
		},
	}, &request)
}

func (h *hubClient) removeNodes() *cobra.Command {
	var request api.NodesRequest
	command := h.onNodes(&cobra.Command{
		Use:     "rm {NODE...|KEY=VALUE...}",
		Short:   "Revoke nodes, list the secrets to change, and forget the nodes",
		Example: "  postern node rm web1 web2\n  postern node rm role=ci --offline",
		RunE: func(command *cobra.Command, args []string) error {
			request.Nodes = args
			return show(h, command, api.RemoveNodes, request, func(nodes []api.Departed) error {
				return printDeparted("Removed", request, nodes)
			})
		},
	}, &request)
	command.ValidArgsFunction = h.completeAllNodes
	command.Flags().BoolVar(&request.Force, "force", false, "remove a node even if the hub's config names it")
	return command
}

// printDeparted prints the secrets to change on stdout, or in a dry run the nodes.
func printDeparted(verb string, request api.NodesRequest, nodes []api.Departed) error {
	if len(nodes) == 0 {
		cli.Say("Nothing changed: all of those nodes are online.")
		return nil
	}
	var views []api.Node
	var all, untold, uninvited, received []string
	for _, node := range nodes {
		views = append(views, node.Node)
		all = append(all, node.Name)
		received = append(received, node.Received...)
		if node.Untold {
			untold = append(untold, node.Name)
		}
		if node.InviteCancelled {
			uninvited = append(uninvited, node.Name)
		}
	}
	if request.DryRun {
		cli.Say("Dry run: %s would be %s.", cli.Count(len(nodes), "node"), strings.ToLower(verb))
		return printNodes(views)
	}
	if untold != nil {
		cli.Say("The hub could not tell %s, whose identity and cached values stay on the machine. "+
			"It sends nothing more there.",
			names.Summarise(untold))
	}
	if uninvited != nil {
		cli.Say("The open --replace token of %s is cancelled too: make a new one with `postern invite`.",
			names.Summarise(uninvited))
	}
	its, itWas := "Its files stay on it", "It was"
	if len(nodes) > 1 {
		its, itWas = "Their files stay on them", "They were"
	}
	if received == nil {
		cli.Say("%s %s. %s never sent a secret.", verb, names.Summarise(all), itWas)
		return nil
	}
	cli.Say("%s %s. %s. %s sent these secrets, or values made from them, so change them:",
		verb, names.Summarise(all), its, itWas)
	slices.Sort(received)
	_, err := fmt.Println(strings.Join(slices.Compact(received), "\n"))
	return err
}

// completeAllNodes offers revoked nodes too.
func (h *hubClient) completeAllNodes(command *cobra.Command, _ []string, typed string) ([]string, directive) {
	nodes, _ := api.ListNodes.Do(command.Context(), h.api(), none{})
	return offer(nodeNames(nodes), typed)
}

func (h *hubClient) renameNode() *cobra.Command {
	var force bool
	command := h.onNode("rename NODE NAME", "Give a node another name", "  postern node rename web1 shop1", 1,
		func(command *cobra.Command, node string, args []string) error {
			return show(h, command, api.RenameNode, api.RenameRequest{Node: node, Name: args[0], Force: force}, printNode)
		})
	command.Flags().BoolVar(&force, "force", false, "rename it even if other rules of the hub's config then apply to it")
	return cli.KnownAs(command, "mv")
}

func (h *hubClient) dismissNodes() *cobra.Command {
	var request api.DismissRequest
	command := &cobra.Command{
		Use:               "dismiss NODE...",
		Short:             "Stop status from reporting the secrets that revoked nodes know",
		Example:           "  postern node dismiss web1\n  postern node dismiss --all",
		ValidArgsFunction: h.completeAllNodes,
		RunE: func(command *cobra.Command, args []string) error {
			request.Nodes = args
			if request.All == (len(args) > 0) {
				return cli.Misuse("name the nodes, or pass --all")
			}
			return show(h, command, api.Dismiss, request, func(dismissed []string) error {
				cli.Say("Dismissed %s. `postern ls --exposed-to NODE` still lists what each knows.",
					cli.Count(len(dismissed), "node"))
				return nil
			})
		},
	}
	command.Flags().BoolVar(&request.All, "all", false, "every node that is revoked or removed")
	return command
}
