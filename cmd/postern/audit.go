package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/fastjson"
	"postern/internal/names"
	"postern/internal/tomlfile"
)

// screenful is how many rows a terminal gets unless it asks for more.
const screenful = 50

func (h *hubClient) audit() *cobra.Command {
	command := &cobra.Command{
		Use:   "audit",
		Short: "Show who changed, read and was sent what",
		Example: "  postern audit\n  postern audit --name app --since 7d --limit 0\n  postern audit --actor alice\n" +
			"  postern audit --after 1200 --follow --jsonl\n  postern audit verify",
		Args: cli.Subcommand,
	}
	var request api.AuditRequest
	flags := command.Flags()
	flags.IntVarP(&request.Limit, "limit", "n", 0,
		"the number of rows: the newest, or with --after the next ones (default: 50 at a terminal, else all)")
	flags.StringVar(&request.Prefix, "name", "", "only rows about this secret, or those below it")
	flags.StringVar(&request.Node, "node", "", "only rows about this node")
	flags.StringVar(&request.Actor, "actor", "", "only rows of this user, node:NAME or hub")
	flags.BoolVarP(&request.Follow, "follow", "f", false, "go on printing rows as they are written")
	since := flags.String("since", "", "only rows newer than this, such as 2h or 7d")
	after := flags.Uint64("after", 0, "only rows after the one with this SEQ")
	lines := flags.Bool("jsonl", false, "print a line of JSON for each row, as --json does with --follow")
	_ = errors.Join( // each flag is there
		command.RegisterFlagCompletionFunc("name", h.completeSecrets),
		command.RegisterFlagCompletionFunc("node", h.completeNodes),
		command.RegisterFlagCompletionFunc("actor", h.completeActors),
	)
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if *since != "" {
			if request.Since, err = parseAgo(*since); err != nil {
				return cli.Misuse("--since: %w", err)
			}
		}
		if _, err := names.ParsePrefix(request.Prefix); err != nil && request.Prefix != "" {
			return cli.Misuse("--name: %w", err)
		}
		if flags.Changed("after") {
			request.After = after
		}
		switch {
		case *lines || h.asJSON && request.Follow:
			_, err = h.printAudit(command, request, printAuditLines)
			return err
		case h.asJSON:
			return h.printAuditArray(command, request)
		}
		return h.printAuditTable(command, request)
	}
	command.AddCommand(h.verifyAudit(), h.archiveAudit())
	return command
}

func parseAgo(text string) (time.Time, error) {
	age, err := tomlfile.ParseDuration(text)
	return time.Now().Add(-age), err
}

// printAudit prints each page as it comes, so that a long log needs little memory. It says if rows may be missing.
func (h *hubClient) printAudit(
	command *cobra.Command, request api.AuditRequest, print func([]api.AuditEntry) error,
) (rows int, err error) {
	debug.SetGCPercent(500) // with a heap as small as one page, collecting would take a fifth of the time
	r := auditReader{h: h, request: request, print: print}
	if request.Follow && request.After == nil {
		r.lastAtStart = h.mentionArchives(command).Last
	}
	err = r.read(command.Context())
	rows = r.rows
	switch {
	case err != nil && request.Follow && r.last > 0 && (api.CodeOf(err) == "" || hubIsAway(err)):
		return rows, fmt.Errorf("%w; to go on, use --after %d", err, r.last)
	case err == nil && request.After == nil && (rows < request.Limit || request.Limit <= 0):
		h.mentionArchives(command)
	}
	return rows, err
}

// mentionArchives says which rows have been archived. It ignores an error, which the call for the rows will report.
func (h *hubClient) mentionArchives(command *cobra.Command) api.AuditExtent {
	extent, _ := api.GetAuditExtent.Do(command.Context(), h.api(), none{})
	if extent.Archived > 0 {
		cli.Say("Rows 1 to %d have been archived, and are not searched.", extent.Archived)
	}
	return extent
}

func (h *hubClient) printAuditTable(command *cobra.Command, request api.AuditRequest) error {
	request.Brief = true
	shortened := !command.Flags().Changed("limit") && request.After == nil && cli.IsTerminal(os.Stdout)
	if shortened {
		request.Limit = screenful
	}
	table := cli.NewTable("SEQ", "TIME", "ACTOR", "ACTION", "WHAT")
	rows, err := h.printAudit(command, request, func(page []api.AuditEntry) error {
		for _, e := range page {
			table.Row(e.Seq, formatTime(e.Time), e.Actor, e.Action, e.Describe())
		}
		return table.Print()
	})
	if shortened && rows == screenful && !request.Follow {
		cli.Say("These are the newest %d rows. For all of them, add --limit 0.", rows)
	}
	return err
}

func printAuditLines(page []api.AuditEntry) error {
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	for _, e := range page {
		if err := fastjson.WriteLine(out, e); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (h *hubClient) printAuditArray(command *cobra.Command, request api.AuditRequest) error {
	out, separator := bufio.NewWriterSize(os.Stdout, 64<<10), "["
	_, err := h.printAudit(command, request, func(page []api.AuditEntry) error {
		for _, e := range page {
			row, err := fastjson.Marshal(e)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%s\n%s", separator, row)
			separator = ","
		}
		return out.Flush()
	})
	if err == nil {
		_, err = fmt.Println(strings.TrimSuffix(separator, ",") + "\n]")
	}
	return err
}

// completeActors offers the actors of the newest rows.
func (h *hubClient) completeActors(command *cobra.Command, _ []string, typed string) ([]string, directive) {
	var actors []string
	newest := api.AuditRequest{Limit: 1000, Brief: true}
	_ = api.Audit.Each(command.Context(), h.api(), newest, func(page []api.AuditEntry) error {
		for _, e := range page {
			actors = append(actors, e.Actor)
		}
		return nil
	})
	return offer(actors, typed)
}
