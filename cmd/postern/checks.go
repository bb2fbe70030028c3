package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

func (h *hubClient) checks() *cobra.Command {
	command := cli.Group("checks", "List health checks, and whether each service takes its password",
		h.showCheck(), h.runCheck(), h.mute("mute"), h.mute("unmute"))
	command.Example = "  postern checks\n  postern checks run orders-db"
	command.RunE = func(command *cobra.Command, _ []string) error {
		return show(h, command, api.ListChecks, none{}, printChecks)
	}
	return command
}

func describeCheck(c api.CheckSummary) string {
	words := []string{c.Reason}
	if left := time.Until(c.CertExpiry); left > 0 {
		words = append(words, "the server's certificate expires in "+cli.Span(left))
	}
	if left := time.Until(c.ClientCertExpiry); left > 0 {
		words = append(words, "the client certificate expires in "+cli.Span(left))
	}
	if !c.MutedUntil.IsZero() {
		words = append(words, "muted for "+cli.Span(time.Until(c.MutedUntil)))
	}
	return strings.TrimPrefix(strings.Join(words, "; "), "; ")
}

func checkTable() *cli.Table {
	return cli.NewTable("CHECK", "RESULT", "FROM", "CHECKED", "LATENCY", "UP 24H", "NOTES")
}

func checkRow(c api.CheckSummary) []any {
	return []any{c.Name, cli.State(c.Verdict), cmp.Or(c.Node, "-"), cli.Ago(c.Time), cli.Latency(c.LatencyUS),
		cli.Percent(c.Uptime24h), describeCheck(c)}
}

func printChecks(list []api.CheckSummary) error {
	if len(list) == 0 {
		cli.Say("There are no checks: add a [[check]] to hub.toml, and run `postern reload`.")
		return nil
	}
	table := checkTable()
	for _, c := range list {
		table.Row(checkRow(c)...)
	}
	return table.Print()
}

func printCheckStatus(screen io.Writer, list []api.CheckSummary, all bool) {
	var problems, fine [][]any
	for _, c := range list {
		if c.Verdict == wire.Up {
			fine = append(fine, checkRow(c))
		} else {
			problems = append(problems, checkRow(c))
		}
	}
	if len(list) > 0 {
		fmt.Fprintf(screen, "\n%d of %s up.\n", len(fine), cli.Count(len(list), "check"))
		printScreenful(screen, checkTable(), problems, fine, all)
	}
}

func (h *hubClient) showCheck() *cobra.Command {
	return &cobra.Command{
		Use:               "show NAME",
		Short:             "Show a check's rule, uptime and recent changes",
		Example:           "  postern checks show orders-db",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeChecks,
		RunE: func(command *cobra.Command, args []string) error {
			return show(h, command, api.ShowCheck, args[0], printCheckDetail)
		},
	}
}

func printCheckDetail(detail api.CheckDetail) error {
	rule := detail.Rule
	table := cli.NewTable("check", fmt.Sprintf("%s, revision %d", rule.Name, rule.Revision))
	table.Row("asks",
		fmt.Sprintf("%s %s every %s", rule.Probe.Kind, cmp.Or(rule.Probe.URL, rule.Probe.Address), rule.Every))
	table.Row("secrets", list(rule.Secrets()))
	table.Row("from", list(rule.From))
	for _, series := range detail.Series {
		table.Row()
		table.Row("result", cli.State(series.Verdict))
		table.Row("checked", cli.Ago(series.Time)+" from "+cmp.Or(series.Node, "no node"))
		table.Row("notes", cmp.Or(describeCheck(series.CheckSummary), "-"))
		table.Row("uptime", cli.Percent(series.Uptime24h)+" in 24 hours, "+cli.Percent(series.Uptime30d)+" in 30 days")
		for _, change := range slices.Backward(series.Changes) {
			table.Row(formatTime(change.Time), strings.TrimSuffix(string(change.Verdict)+": "+change.Reason, ": "))
		}
	}
	return table.Print()
}

// exitCodes has the worst verdict first.
var exitCodes = []struct {
	verdict wire.Verdict
	code    cli.Code
}{{wire.Down, cli.Down}, {wire.Rejected, cli.Rejected}, {wire.Unmeasured, cli.Unmeasured}}

// worstVerdict returns an error with the exit status of the worst result, or nil if all are up.
func worstVerdict(what string, results []api.CheckResult) error {
	for _, exit := range exitCodes {
		if slices.ContainsFunc(results, func(r api.CheckResult) bool { return r.Verdict == exit.verdict }) {
			return cli.Exit(exit.code, fmt.Errorf("%s is %s", what, exit.verdict))
		}
	}
	return nil
}

func (h *hubClient) runCheck() *cobra.Command {
	return &cobra.Command{
		Use:               "run NAME",
		Short:             "Run a check now; exit 0 for up, 4 for down, 5 for rejected, 6 for unmeasured",
		Example:           "  postern checks run orders-db",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeChecks,
		RunE: func(command *cobra.Command, args []string) error {
			return api.RunCheck.Each(command.Context(), h.api(), args[0], func(results []api.CheckResult) error {
				if h.asJSON {
					return cmp.Or(cli.JSON(results), worstVerdict("check "+args[0], results))
				}
				table := cli.NewTable()
				for _, r := range results {
					table.Row(args[0], cli.State(r.Verdict), cmp.Or(r.Node, "-"), cli.Latency(r.LatencyUS), r.Reason)
				}
				return cmp.Or(table.Print(), worstVerdict("check "+args[0], results))
			})
		},
	}
}

func (h *hubClient) mute(verb string) *cobra.Command {
	command := &cobra.Command{
		Use:               verb + " NAME...",
		Short:             "Let muted checks raise alerts again",
		Example:           "  postern checks unmute --all",
		ValidArgsFunction: h.completeChecks,
	}
	all := command.Flags().Bool("all", false, "every check")
	period, done := new("0s"), "Unmuted."
	if verb == "mute" {
		command.Short = "Keep checks from raising alerts for a time; they still run"
		command.Example = "  postern checks mute orders-db --for 2h"
		period, done = command.Flags().String("for", "1h", "how long"), "Muted."
	}
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		request := api.MuteRequest{Checks: args}
		if *all == (len(args) > 0) {
			return cli.Misuse("name the checks, or pass --all")
		}
		if *all {
			request.Checks = []string{api.AllChecks}
		}
		if request.For, err = tomlfile.ParseDuration(*period); err != nil {
			return cli.Misuse("--for: %w", err)
		}
		return show(h, command, api.Mute, request, say[none](done))
	}
	return command
}
