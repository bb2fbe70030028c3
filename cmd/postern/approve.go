package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/approval"
	"postern/internal/cli"
	"postern/internal/secret"
	"postern/internal/tomlfile"
	"postern/internal/wire"
)

// approver is the flags of `approve`.
type approver struct {
	*pushChooser
	showValues    bool
	keyFile, save string
	life          time.Duration
	denied        []api.Ref
}

func (h *hubClient) approve() *cobra.Command {
	command := &cobra.Command{
		Use:   "approve [CHANGE|NODE[/TARGET]...]",
		Short: "List held pushes, or release them with one signature",
		Long: "With no arguments, list what is held, and how it differs from what each target has.\n" +
			"Otherwise release it. A version that was denied before is released only if you name it:\n" +
			"with --denied, or by the number of the change that made it.\n\n" +
			"Where a node lists approvers, this machine fetches the values, computes their digest\n" +
			"and signs it with your SSH key, from --key or ssh-agent. Run it on your own machine,\n" +
			"with --host, and look at the values: a hub that was taken over can lie about all else.",
		Example: "  postern approve\n  postern approve 42\n  postern approve db1 --denied app/DB_PASSWORD:7\n" +
			"  postern --host ssh://hub approve 42 --show-values --key ~/.ssh/id_ed25519",
	}
	a := &approver{pushChooser: h.newPushChooser(command, "every push that is held, and has no version that was denied")}
	flags := command.Flags()
	flags.BoolVar(&a.showValues, "show-values", false, "print the values too")
	flags.StringVar(&a.keyFile, "key", "",
		"your SSH private key, which may be a FIDO one, or the public half of one in ssh-agent")
	flags.StringVar(&a.save, "save", "", "also write what you sign to this file, and the signature to FILE.sig")
	life := flags.String("ttl", "1h", "how long the approval lasts")
	denied := flags.StringArray("denied", nil, "release this NAME:VERSION although it was denied; once for each")
	_ = command.RegisterFlagCompletionFunc("denied", h.completeDenied)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if a.denied, err = parseRefs(*denied); err != nil {
			return err
		}
		if a.denied != nil && !a.all && len(args) == 0 {
			return cli.Misuse("--denied goes with a change, a node, a target or --all")
		}
		if a.life, err = tomlfile.ParseDuration(*life); err != nil {
			return cli.Misuse("--ttl: %w", err)
		}
		return a.run(command, args)
	}
	return command
}

func (a *approver) run(command *cobra.Command, args []string) error {
	pushes, err := a.choose(command, args)
	if err != nil {
		return err
	}
	releasing := a.all || len(args) > 0
	if releasing {
		listed := len(pushes)
		pushes = a.releasable(pushes)
		if len(pushes) == 0 && listed > 0 && !a.asJSON {
			cli.Say("Nothing was approved.")
			return nil
		}
	}
	needKey := slices.DeleteFunc(slices.Clone(pushes), func(push api.Held) bool { return len(push.Approvers) == 0 })
	hubSigns := slices.DeleteFunc(slices.Clone(pushes), func(push api.Held) bool { return len(push.Approvers) > 0 })
	var values, shown api.HeldValues
	if a.showValues && len(pushes) > 0 {
		values, err = api.GetHeldValues.Do(command.Context(), a.api(), refs(pushes))
		shown = values
	} else if releasing && len(needKey) > 0 {
		values, err = api.GetHeldValues.Do(command.Context(), a.api(), refs(needKey))
	}
	defer values.Clear()
	if err == nil {
		err = a.printHeld(pushes, shown)
	}
	if err != nil || !releasing || len(pushes) == 0 {
		return err
	}
	if err := a.checkNamed(args, pushes...); err != nil {
		return err
	}
	if !a.yes && cli.IsTerminal(os.Stdin) && !cli.Confirm("Release "+cli.Count(len(pushes), "target")+"?") {
		return errors.New("nothing was approved")
	}
	if len(needKey) > 0 {
		batch, err := a.sign(command.Context(), needKey, values)
		if err == nil {
			err = a.release(command, needKey, api.Decision{Signed: batch})
		}
		if err != nil {
			return err
		}
	}
	if len(hubSigns) > 0 {
		if err := a.release(command, hubSigns, api.Decision{Life: a.life}); err != nil {
			return err
		}
	}
	cli.Say("Approved %s.", cli.Count(len(pushes), "target"))
	if len(needKey) == 0 && a.keyFile+a.save != "" {
		cli.Say("These nodes list no approvers, so the hub signed: --key and --save were not used.")
	}
	return nil
}

// release approves pushes, all of whose denied versions have been named.
func (a *approver) release(command *cobra.Command, pushes []api.Held, decision api.Decision) error {
	decision.Pushes = refs(pushes)
	for _, s := range deniedIn(pushes...) {
		decision.Denied = append(decision.Denied, s.Ref)
	}
	_, err := api.Decide.Do(command.Context(), a.api(), decision)
	return err
}

// sign computes every digest from the values that this machine has fetched. It trusts no digest from the hub.
func (a *approver) sign(ctx context.Context, pushes []api.Held, values api.HeldValues) (*approval.Batch, error) {
	byRef := map[api.Ref]secret.Value{}
	for _, v := range values {
		if _, twice := byRef[v.Ref]; twice {
			return nil, fmt.Errorf("the hub sent two values for %s", v.Name)
		}
		byRef[v.Ref] = v.Value.Value
	}
	var subjects []approval.Subject
	for _, push := range pushes {
		set := secret.Set{}
		for _, s := range push.Secrets {
			value, found := byRef[s.Ref]
			if !found {
				return nil, fmt.Errorf("the hub sent no value for %s", s.Name)
			}
			set[s.Name] = value
		}
		subjects = append(subjects, approval.Subject{
			Node: push.NodeID, NodeName: push.Node, Target: push.Target, Values: approval.DigestValues(set),
		})
	}
	batch := approval.NewBatch(subjects, wire.MillisOf(time.Now().Add(a.life)))
	var err error
	if batch.Signature, err = signStatement(ctx, a.keyFile, pushes, batch.Statement()); err != nil {
		return nil, err
	}
	if _, err := approval.VerifySSH(batch.Statement(), batch.Signature); err != nil {
		return nil, fmt.Errorf("nodes would refuse this signature (a FIDO key must be one that asks for a touch): %w",
			err)
	}
	if a.save != "" {
		err = cmp.Or(os.WriteFile(a.save, batch.Statement(), 0o644), os.WriteFile(a.save+".sig", batch.Signature, 0o644))
	}
	return batch, err
}
