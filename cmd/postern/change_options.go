package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
)

// changeCommand is a changeReporter for a command that also takes --dry-run, --verify and --no-rollout.
type changeCommand struct {
	*changeReporter
	care api.Care
}

func (h *hubClient) newChangeCommand(command *cobra.Command) *changeCommand {
	e := &changeCommand{changeReporter: h.newChangeReporter(command)}
	flags := command.Flags()
	e.addDryRun(command)
	flags.BoolVar(&e.care.Verify, "verify", false,
		"store nothing unless the checks that use the values can log in with them")
	flags.BoolVar(&e.care.NoRollout, "no-rollout", false, "send the change to every node at once")
	return e
}

func (e *changeCommand) addDryRun(command *cobra.Command) {
	command.Flags().BoolVar(&e.care.DryRun, "dry-run", false, "show what would change, and store nothing")
	command.MarkFlagsMutuallyExclusive("dry-run", "wait")
}

// report prints the hub's answer to a request that had e.care.
func (e *changeCommand) report(command *cobra.Command, edited api.Edited, err error) error {
	if api.CodeOf(err) == api.CodeUnverified {
		return cmp.Or(e.printTrials(api.Edited{Trials: api.TrialsOf(err)}), err)
	}
	if err != nil {
		return err
	}
	if err := e.printTrials(edited); err != nil {
		return err
	}
	if e.care.DryRun {
		return e.printDryRun(edited)
	}
	return e.finish(command, edited)
}

// printTrials prints the results of --verify. Unless all are up, it fails with the exit status of the worst.
func (e *changeCommand) printTrials(edited api.Edited) error {
	table := cli.NewTable()
	var results []api.CheckResult
	for _, trial := range edited.Trials {
		table.Row("check "+trial.Check, cli.State(trial.Verdict), cmp.Or(trial.Node, "-"), cli.Latency(trial.LatencyUS),
			trial.Reason)
		results = append(results, trial.CheckResult)
	}
	failure := worstVerdict("nothing was stored: with the new values, a check", results)
	switch {
	case !e.asJSON:
		return cmp.Or(table.Print(), failure)
	case failure != nil:
		return cmp.Or(cli.JSON(edited), failure)
	}
	return nil
}

var forecasts = map[api.TargetEffect]cli.State{
	api.Rewritten:  "would be rewritten",
	api.Untouched:  "would stay as it is",
	api.WouldHold:  "would be held",
	api.WouldBlock: "would be blocked",
	api.WouldFail:  "would fail",
}

func (e *changeCommand) printDryRun(edited api.Edited) error {
	if e.asJSON {
		return cmp.Or(cli.JSON(edited), checkForecast(edited))
	}
	table := cli.NewTable()
	for _, secret := range edited.Secrets {
		table.Row(secret.Name, "would be "+secret.Effect, describeOrigin(secret.Origin))
	}
	for _, secret := range edited.Carried {
		table.Row(secret.Name, "would go with it", describeCarried(secret))
	}
	for _, use := range edited.Targets {
		if isBroken(use) || use.Effect == api.Untouched {
			use.Hooks = ""
		}
		table.Row(use.Node+"/"+use.Name, forecasts[use.Effect], joinNotes(describeOverride(use), use.Why, use.Hooks))
	}
	for _, check := range edited.Checks {
		table.Row("check "+check, "would run again")
	}
	err := table.Print()
	for _, revision := range edited.TakenOver {
		cli.Say("It would take over the rollout of change %d.", revision)
	}
	for _, prefix := range edited.Rollouts {
		if edited.Queued {
			cli.Say("It would queue behind an earlier rollout of %s.", prefix)
		} else {
			cli.Say("It would begin a rollout of %s.", prefix)
		}
	}
	saySideEffects(edited)
	if edited.NeedsForce {
		cli.Say("This change needs --force.")
	}
	cli.Say("Nothing was stored.")
	return cmp.Or(err, checkForecast(edited))
}

func isBroken(use api.Use) bool { return use.Effect == api.WouldBlock || use.Effect == api.WouldFail }

// checkForecast fails if a dry run knows that the change would not arrive everywhere.
func checkForecast(edited api.Edited) error {
	broken := 0
	for _, use := range edited.Targets {
		if isBroken(use) {
			broken++
		}
	}
	if broken == 0 {
		return checkFollowed(edited)
	}
	return cli.Exit(cli.Undelivered,
		fmt.Errorf("%d of %s could not take this change", broken, cli.Count(len(edited.Targets), "target")))
}

func describeCarried(secret api.EditedName) string {
	if secret.Effect == api.Removed {
		return "its removal"
	}
	return fmt.Sprint("version ", secret.Version)
}
