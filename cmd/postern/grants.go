package main

import (
	"fmt"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
)

func describeGrant(grant api.GrantOrigin) string {
	if grant.Config == "" {
		return grant.Prefix + " is its own grant"
	}
	return fmt.Sprintf("%s comes from the [[grant]] to %s at %s", grant.Prefix, grant.To, grant.Config)
}

// noteStillGranted warns if another grant still covers a prefix that was removed.
func noteStillGranted(node api.Node, removed []string) {
	for _, grant := range node.GrantedBy {
		covers := func(prefix string) bool { return names.Under(strings.TrimSuffix(prefix, "/"), grant.Prefix) }
		if i := slices.IndexFunc(removed, covers); i >= 0 {
			cli.Say("%s still receives %s, since %s.", node.Name, removed[i], describeGrant(grant))
		}
	}
}
