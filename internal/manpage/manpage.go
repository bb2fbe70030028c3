// Package manpage writes a command's man page from its help, and a config's
// from the manual. cobra's own generator would link a whole Markdown parser into both programs.
package manpage

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// Command prints the man page of the program that it is added to, or that of
// its config. files is pairs of a path and what it holds.
func Command(config Config, files ...[2]string) *cobra.Command {
	command := &cobra.Command{Use: "man", Short: "Print the man page", Hidden: true}
	docs := command.Flags().String("config-page", "", "print the config's page, made from the manual in this `folder`")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		text := page(command.Root(), config, files)
		if *docs != "" {
			if text, err = config.Page(os.DirFS(*docs), command.Root().Version); err != nil {
				return err
			}
		}
		_, err = fmt.Print(text)
		return err
	}
	return command
}

func writeTitle(out *strings.Builder, name string, section int, version, summary string) {
	fmt.Fprintf(out, ".TH %s %d \"\" \"Postern %s\"\n", escape(strings.ToUpper(name)), section, escape(version))
	// Paths and keys must not be hyphenated, and lines that hold them cannot be justified.
	fmt.Fprintf(out, ".nh\n.ad l\n.SH NAME\n%s \\- %s\n", escape(name), escape(summary))
}

func writeSeeAlso(out *strings.Builder, program, other string, section int) {
	fmt.Fprintf(out, ".SH SEE ALSO\n.BR %s (%d)\n.PP\n", escape(other), section)
	fmt.Fprintf(out, "The manual is in\n.IR /usr/share/doc/%s/docs ,\n", escape(program))
	out.WriteString("or under the prefix that Postern was installed in. To restore a hub, read\n.I operations.md\nthere.\n")
}

func page(root *cobra.Command, config Config, files [][2]string) string {
	var out strings.Builder
	writeTitle(&out, root.Name(), 1, root.Version, root.Short)
	fmt.Fprintf(&out, ".SH SYNOPSIS\n.B %s\nCOMMAND [flags]\n.SH OPTIONS\n", escape(root.Name()))
	verbatim(&out, root.PersistentFlags().FlagUsagesWrapped(70))
	out.WriteString(".SH COMMANDS\n")
	describeChildren(&out, root)
	out.WriteString(".SH FILES\n")
	for _, file := range files {
		fmt.Fprintf(&out, ".TP\n.I %s\n%s\n", escape(file[0]), escape(file[1]))
	}
	writeSeeAlso(&out, config.Program, config.Name(), 5)
	return out.String()
}

func describeChildren(out *strings.Builder, parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if !command.IsAvailableCommand() || command.Name() == "completion" {
			continue
		}
		usage := strings.TrimSuffix(command.UseLine(), " [flags]")
		fmt.Fprintf(out, ".SS %s\n%s\n", escape(usage), escape(cmp.Or(command.Long, command.Short+".")))
		verbatim(out, command.NonInheritedFlags().FlagUsagesWrapped(70))
		verbatim(out, command.Example)
		describeChildren(out, command)
	}
}

func verbatim(out *strings.Builder, text string) {
	if text != "" {
		fmt.Fprintf(out, ".PP\n.EX\n\\&%s\n.EE\n", escape(strings.TrimRight(text, "\n")))
	}
}

// A line that starts with a full stop would be a request, and roff prettifies the rest.
var escape = strings.NewReplacer(
	`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "\n.", "\n\\&.",
).Replace
