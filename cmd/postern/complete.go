package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/names"
)

type directive = cobra.ShellCompDirective

// The completion functions ignore errors: if the hub cannot be asked, they offer nothing.

// offer returns the words that start with what was typed, sorted and each once.
func offer(words []string, typed string) ([]string, directive) {
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" || !strings.HasPrefix(word, typed) })
	slices.Sort(words)
	return slices.Compact(words), cobra.ShellCompDirectiveNoFileComp
}

// offerForFirst is offer for a command that takes only one argument.
func offerForFirst(args, words []string, typed string) ([]string, directive) {
	if len(args) > 0 {
		words = nil
	}
	return offer(words, typed)
}

// completeChoices makes a flag complete to a fixed list.
func completeChoices(command *cobra.Command, flag string, choices []string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// completeSecrets completes one part of a name at a time, as a shell completes a path.
func (h *hubClient) completeSecrets(command *cobra.Command, _ []string, typed string) ([]string, directive) {
	folder := strings.TrimSuffix(typed, names.Key(typed))
	found, _ := api.Complete.Do(command.Context(), h.api(), folder)
	var words []string
	hint := cobra.ShellCompDirectiveNoFileComp
	for _, name := range found {
		if rest, ok := strings.CutPrefix(name, typed); ok {
			word := name
			if segment, _, deeper := strings.Cut(rest, "/"); deeper {
				word = typed + segment + "/"
				hint |= cobra.ShellCompDirectiveNoSpace
			}
			words = append(words, word)
		}
	}
	return slices.Compact(words), hint
}

func (h *hubClient) completeNodes(command *cobra.Command, _ []string, typed string) ([]string, directive) {
	status, _ := api.GetStatus.Do(command.Context(), h.api(), api.StatusRequest{})
	return offer(nodeNames(status.Nodes), typed)
}

func nodeNames(nodes []api.Node) (words []string) {
	for _, node := range nodes {
		words = append(words, node.Name)
	}
	return words
}

func (h *hubClient) completeChecks(command *cobra.Command, _ []string, typed string) ([]string, directive) {
	list, _ := api.ListChecks.Do(command.Context(), h.api(), none{})
	var words []string
	for _, check := range list {
		words = append(words, check.Name)
	}
	return offer(words, typed)
}

// completeRollouts offers the open rollouts, by prefix and by revision.
func (h *hubClient) completeRollouts(command *cobra.Command, args []string, typed string) ([]string, directive) {
	rollouts, _ := api.ListRollouts.Do(command.Context(), h.api(), api.StatusRequest{})
	var words []string
	for _, r := range rollouts {
		if r.Open() {
			revision := cobra.CompletionWithDesc(fmt.Sprint(r.Revision), r.Prefix+", "+string(r.State))
			words = append(words, r.Prefix, revision)
		}
	}
	return offerForFirst(args, words, typed)
}
