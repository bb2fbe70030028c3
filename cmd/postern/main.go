// Command postern is the hub, and the operator's commands that talk to it.
package main

import (
	"github.com/spf13/cobra"

	"postern/internal/cli"
)

func main() { cli.Main(newRoot()) }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "postern",
		Short: "Keep a fleet's secrets in one hub, and put them on its nodes",
		Example: "  postern init\n  postern set app/DB_PASSWORD --generate\n" +
			"  postern invite web1 --grant app\n  postern status",
	}
	h := new(hubClient)
	h.addFlags(root)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Secrets", []*cobra.Command{
			cli.KnownAs(h.set(), "put", "add", "create", "write"),
			cli.KnownAs(h.get(), "read", "show", "cat"), h.list(),
			cli.KnownAs(h.remove(), "delete", "remove"), h.history(), h.rollback(), h.edit(), h.link(),
			cli.KnownAs(h.copy(), "copy"), cli.KnownAs(h.move(), "move", "rename"), h.diff(),
			h.importFile(), h.export(), h.pull(), h.who(), cli.KnownAs(h.run(), "exec", "env"),
		}},
		{"Fleet", []*cobra.Command{
			h.status(), h.ui(), cli.KnownAs(h.invite(), "enroll", "enrol", "join"), h.node(), h.retry(), h.checks(),
		}},
		{"Safe change", []*cobra.Command{
			h.approve(), h.deny(), h.rollout(), h.rotate(), h.rotations(), h.backup(), restore(), h.confirm(),
		}},
		{"Machine", h.applianceCommands()},
		{"Hub", []*cobra.Command{
			serve(), h.reload(), h.initVault(), cli.KnownAs(h.unlock(), "unseal"), h.lock(),
			h.hubs(), h.audit(), h.access(), h.proxy(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(cli.Version(root.Name()))
	return root
}
