package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/wire"
)

// parseRefs reads the values of --denied.
func parseRefs(words []string) (list []api.Ref, err error) {
	for _, word := range words {
		name, number, _ := strings.Cut(word, ":")
		version, err := strconv.ParseUint(number, 10, 64)
		if err != nil {
			return nil, cli.Misuse("--denied takes NAME:VERSION, such as app/KEY:7")
		}
		list = append(list, api.Ref{Name: name, Version: version})
	}
	return list, nil
}

// deniedIn lists the versions in pushes that were denied before, each once.
func deniedIn(pushes ...api.Held) (denied []api.HeldSecret) {
	seen := map[api.Ref]bool{}
	for _, push := range pushes {
		for _, s := range slices.Concat(push.Secrets, push.Removed) {
			if s.DeniedBy != "" && !seen[s.Ref] {
				seen[s.Ref] = true
				denied = append(denied, s)
			}
		}
	}
	return denied
}

// isNamed reports whether the command line names a denied version: by --denied, or by the change that made it.
func (a *approver) isNamed(s api.HeldSecret, args []string) bool {
	// The change that puts a version back is not the one that made it.
	byChange := s.Difference != api.NamePutBack && slices.Contains(args, strconv.FormatUint(s.Revision, 10))
	return byChange || slices.Contains(a.denied, s.Ref)
}

// checkNamed fails unless the command line names every version in pushes that was denied.
func (a *approver) checkNamed(args []string, pushes ...api.Held) error {
	unnamed := slices.DeleteFunc(deniedIn(pushes...), func(s api.HeldSecret) bool { return a.isNamed(s, args) })
	if len(unnamed) == 0 {
		return nil
	}
	var flags strings.Builder
	for _, s := range unnamed {
		fmt.Fprint(&flags, " --denied ", s.Ref)
	}
	first, what := unnamed[0], unnamed[0].String()
	if first.Difference == api.NameRemoved {
		what = "the removal of " + first.Name
	}
	return fmt.Errorf("%s was denied by %s, so nothing was approved: to release it all the same, pass%s",
		what, first.DeniedBy, flags.String())
}

// releasable leaves out the pushes that are approved already. With --all it also leaves out those that have a
// denied version which the command line does not name.
func (a *approver) releasable(pushes []api.Held) (kept []api.Held) {
	kept = []api.Held{} // and not null, in JSON
	approved, denied := 0, 0
	for _, push := range pushes {
		switch {
		case push.State == api.Approved:
			approved++
		case a.all && (a.checkNamed(nil, push) != nil || push.State == wire.Denied && deniedIn(push) == nil):
			denied++
		default:
			kept = append(kept, push)
		}
	}
	if approved > 0 {
		cli.Say("Left out, as already approved: %s.", cli.Count(approved, "target"))
	}
	if denied > 0 {
		cli.Say("Left out, for a version that was denied: %s. See `postern approve`.", cli.Count(denied, "target"))
	}
	return kept
}

func (h *hubClient) completeDenied(command *cobra.Command, _ []string, typed string) ([]string, directive) {
	pushes, _ := api.ListHeld.Do(command.Context(), h.api(), api.HeldRequest{})
	var words []string
	for _, s := range deniedIn(pushes...) {
		words = append(words, s.String())
	}
	return offer(words, typed)
}
