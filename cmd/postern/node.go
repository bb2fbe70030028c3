package main

import (
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/localapi"
)

func (h *hubClient) node() *cobra.Command {
	return cli.Group("node", "List, change, revoke and remove nodes",
		cli.KnownAs(h.listNodes(), "list"), h.adopt(), h.rotateNodes(),
		h.onNode("show NODE", "Show a node, its targets, and every secret that it was sent",
			"  postern node show web1", 0,
			func(command *cobra.Command, node string, _ []string) error {
				return show(h, command, api.ShowNode, node, printNodeDetail)
			}),
		h.amendNode(api.Grant, "grant NODE PREFIX...", "Let a node receive more secrets, or fewer",
			"  postern node grant web1 app hosts/web1\n  postern node grant web1 app --remove"),
		h.amendNode(api.Label, "label NODE KEY=VALUE...", "Set or remove a node's labels",
			"  postern node label web1 role=web\n  postern node label web1 role --remove"),
		h.onNode("endpoint NODE URL", `Say where a node listens, or "dial"`,
			"  postern node endpoint web1 https://web1.example.net:7641", 1,
			func(command *cobra.Command, node string, args []string) error {
				request := api.EndpointRequest{Node: node}
				if args[0] != "dial" {
					request.URL = args[0]
				}
				return show(h, command, api.Endpoint, request, printNode)
			}),
		h.onNode("approval NODE on|off", "Hold every push to a node until it is approved, or stop that",
			"  postern node approval db1 on", 1,
			func(command *cobra.Command, node string, args []string) error {
				if args[0] != "on" && args[0] != "off" {
					return cli.Misuse(`say "on" or "off"`)
				}
				setting := api.ApprovalSetting{Node: node, Require: args[0] == "on"}
				return show(h, command, api.SetRequireApproval, setting, say[api.Node]("Approval is "+args[0]+"."))
			}),
		h.onNode("poll NODE", "Poll a listening node now, such as after its config has changed",
			"  postern node poll web1", 0, h.poll),
		h.onNode("reset-mark NODE", "Accept a node's reports again after a clock has jumped",
			"  postern node reset-mark web1", 0,
			func(command *cobra.Command, node string, _ []string) error {
				return show(h, command, api.ResetMark, node, say[api.Node]("The replay mark is back in the present."))
			}),
		h.renameNode(), h.revokeNodes(), h.dismissNodes(), cli.KnownAs(h.removeNodes(), "remove", "delete"),
	)
}

func (h *hubClient) poll(command *cobra.Command, name string, _ []string) error {
	node, err := slowCall(h, command, "Polling", api.PollAndWait, name)
	switch {
	case err != nil:
		return err
	case h.asJSON:
		return cli.JSON(node)
	case node.Endpoint == "":
		cli.Say("%s dials the hub, and reports each change by itself.", node.Name)
	default:
		cli.Say("%s answered, and has %s.", node.Name, cli.Count(len(node.Targets), "target"))
	}
	return nil
}

// noteUnmatched warns of a grant that matches no secret. That is not an error, because the secrets may be set
// later.
func (h *hubClient) noteUnmatched(command *cobra.Command, grants []string) {
	unmatched, _ := api.Unmatched.Do(command.Context(), h.api(), grants) // a failure only loses the warning
	for _, prefix := range unmatched {
		cli.Say("The grant %s matches no secret yet: see `postern ls`.", prefix)
	}
}

// onNode returns a command whose first argument is a node. more is the number of other arguments, or -1 for at
// least one.
func (h *hubClient) onNode(
	use, short, example string, more int, run func(*cobra.Command, string, []string) error,
) *cobra.Command {
	args := cli.Args(1+more, 1+more)
	if more < 0 {
		args = cli.Args(2, -1)
	}
	return &cobra.Command{
		Use: use, Short: short, Example: example, Args: args, ValidArgsFunction: h.completeNodes,
		RunE: func(command *cobra.Command, args []string) error { return run(command, args[0], args[1:]) },
	}
}

func (h *hubClient) amendNode(call localapi.Call[api.Amendment, api.Amended], use, short, example string) *cobra.Command {
	var remove bool
	command := h.onNode(use, short, example, -1, func(command *cobra.Command, node string, words []string) error {
		amendment := api.Amendment{Node: node, Words: words, Remove: remove}
		err := show(h, command, call, amendment, func(result api.Amended) error {
			switch {
			case result.Changed:
			case remove:
				cli.Say("Nothing changed: %s has no %s %s.", node, command.Name(), strings.Join(words, " or "))
			default:
				cli.Say("Nothing changed: %s has that already.", node)
			}
			if call == api.Grant && remove {
				noteStillGranted(result.Node, words)
			}
			return printNode(result.Node)
		})
		if err == nil && call == api.Grant && !remove {
			h.noteUnmatched(command, words)
		}
		return err
	})
	command.Flags().BoolVar(&remove, "remove", false, "take them away")
	return command
}

func (h *hubClient) listNodes() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List nodes",
		Example: "  postern node ls --json",
		Args:    cli.Args(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return show(h, command, api.ListNodes, none{}, printNodes)
		},
	}
}
