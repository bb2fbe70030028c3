package secretadmin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/config"
	"postern/internal/hub/exposure"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/wire"
)

// List returns the secrets at and below prefix. A locked hub can answer.
func (ad *Secrets) List(caller Caller, prefix string) ([]api.Listed, error) {
	found, err := ad.Search(caller, api.SearchRequest{Prefix: prefix})
	return found.Secrets, err
}

// Search is List with filters. Only those on exposure need the hub to be unlocked.
func (ad *Secrets) Search(caller Caller, request api.SearchRequest) (found api.Found, err error) {
	verbs := []config.Verb{config.See, config.Get}
	if len(request.ExposedTo) > 0 {
		verbs = []config.Verb{config.See} // as for all else about nodes
	}
	sees, err := ad.Authorise(caller, "ls", verbs...)
	if err != nil {
		return found, err
	}
	if len(request.ReadBy) > 0 {
		audits, err := ad.Authorise(caller, "audit", config.Audit)
		if err != nil {
			return found, err
		}
		sees = sees.Within(audits)
	}
	if len(request.ExposedTo)+len(request.ReadBy) > 0 {
		return ad.searchExposed(request, sees, ad.ScopeOf(caller, config.Get))
	}
	used := ad.usedBy(request)
	err = ad.DB.View(func(tx store.Tx) error {
		if request.Expiring != nil && !vault.HasReadCertificates(tx) {
			found.Caveats = []string{"This lacks the dates of certificates, which the hub reads when it is first unlocked: run `postern unlock`."}
		}
		found.Secrets, err = search(tx, request, sees, used)
		return err
	})
	return found, err
}

// search applies every filter but those on exposure.
func search(tx store.Tx, request api.SearchRequest, sees access.Scope, used map[names.Selector]bool) ([]api.Listed, error) {
	list := vault.List
	if request.Removed {
		list = vault.ListRemoved
	}
	versions, err := list(tx, strings.TrimSuffix(request.Prefix, "/"))
	if versions = sees.TrimVersions(versions); err == nil && request.Unused {
		versions, err = keepUnused(tx, versions, used)
	}
	picked, now := make([]api.Listed, 0, len(versions)), time.Now()
	for _, v := range versions {
		l := vault.Listed(tx, v)
		switch {
		case request.OlderThan > 0 && now.Sub(l.Since) < request.OlderThan:
		case request.Expiring != nil && (l.Expires.IsZero() || l.Expires.Sub(now) > *request.Expiring):
		default:
			picked = append(picked, l)
		}
	}
	return picked, err
}

// usedBy returns, if the request needs it, what the targets select and what the config names.
func (ad *Secrets) usedBy(request api.SearchRequest) map[names.Selector]bool {
	if !request.Unused {
		return nil
	}
	used := map[names.Selector]bool{}
	for _, selector := range ad.Fleet.Watched() {
		used[selector] = true
	}
	for _, name := range ad.configuredSecrets() {
		used[names.Selector(name)] = true
	}
	return used
}

// configuredSecrets lists those that checks and rotations log in with. A rotation changes those of its check.
func (ad *Secrets) configuredSecrets() (secrets []string) {
	for _, rule := range ad.Checks.Rules() {
		secrets = append(secrets, rule.Secrets()...)
	}
	for _, rotation := range ad.Config().Rotations {
		secrets = append(secrets, rotation.AdminSecret)
	}
	return secrets
}

func keepUnused(tx store.Tx, versions []vault.Version, used map[names.Selector]bool) ([]vault.Version, error) {
	read, err := exposure.ReadSince(tx, time.Now().Add(-api.RecentRead))
	return slices.DeleteFunc(versions, func(v vault.Version) bool {
		if both := names.SelectorsOf(v.Name); used[both[0]] || used[both[1]] || read[v.Name] {
			return true
		}
		dependents, damage := vault.Dependents(tx, v.Name)
		return dependents != nil || damage != nil
	}), err
}

// searchExposed lets a caller learn that two secrets are equal only if it may read both. Else it could test guesses.
func (ad *Secrets) searchExposed(request api.SearchRequest, sees, reads access.Scope) (found api.Found, err error) {
	if ad.Vault.State() == vault.Locked {
		return found, fmt.Errorf("%w, since this filter compares values; on a locked hub, `postern node show` lists every name that a node was sent", vault.ErrLocked)
	}
	used := ad.usedBy(request)
	err = ad.Vault.With(func(keys *vault.Keys) error {
		return ad.DB.View(func(tx store.Tx) error {
			holders, caveats, err := ad.holdersIn(tx, request, sees)
			if err != nil {
				return err
			}
			found.Caveats = caveats
			if found.Secrets, err = search(tx, request, sees, used); err != nil {
				return err
			}
			found.Secrets, err = ad.Exposure.KnownTo(tx, keys, holders, reads.Has, found.Secrets)
			return err
		})
	})
	if restored := ad.Vault.RestoredAt(); !restored.IsZero() {
		found.Caveats = append(found.Caveats, "The hub was restored from a backup, or recovered, on "+restored.Format(time.DateOnly)+
			". It has no record of the reads and new grants between the time of its copy and then. "+
			"A value from that time is listed only if it was stored again before `confirm`, or while a target that uses it was held.")
	}
	return found, err
}

// holdersIn returns the machines and the people that a request names. An empty list for a mistyped name would look like good news.
func (ad *Secrets) holdersIn(tx store.Tx, request api.SearchRequest, sees access.Scope) (holders []exposure.Holder, caveats []string, err error) {
	if !sees.All { // it must not learn who there is beyond its scope
		caveats = append(caveats, "This covers only the secrets that you may see. It is empty too if the node or user is unknown.")
	}
	for _, node := range request.ExposedTo {
		var ids []string
		for _, id := range exposure.Machines(tx, ad.Registry, node) {
			holders = append(holders, exposure.Node(id))
			ids = append(ids, string(id)+" ("+ad.describeMachine(id)+")")
		}
		switch {
		case !sees.All:
		case ids == nil:
			return nil, nil, api.CodeNotFound.Errorf("the hub knows of no node that has had the name or id %.70q: see `postern node ls`", node)
		case len(ids) > 1:
			caveats = append(caveats, fmt.Sprintf("This covers all %d machines that have had the name %s. For one alone, give its id: %s.",
				len(ids), node, names.Summarise(ids)))
		}
	}
	for _, name := range request.ReadBy {
		user := exposure.User(name)
		if sees.All && !exposure.IsKnown(tx, user) {
			return nil, nil, api.CodeNotFound.Errorf("the hub has no record that %.70q has ever read or set a secret: "+
				"`postern audit` shows how it names its users", name)
		}
		holders = append(holders, user)
	}
	return holders, caveats, nil
}

func (ad *Secrets) describeMachine(id wire.NodeID) string {
	switch node := ad.Registry.Node(id); {
	case node == nil:
		return "removed"
	case node.Active():
		return "enrolled as " + node.Name
	}
	return "revoked"
}

// Describe changes the expiry, owner or note of secrets, and makes no version. A locked hub can do it.
func (ad *Secrets) Describe(caller Caller, request api.DescribeRequest) (listing []api.Listed, err error) {
	secrets := slices.Compact(slices.Sorted(slices.Values(request.Names)))
	err = ad.Perform(caller, "describe", secrets, func(a audit.Act) error {
		if len(secrets) == 0 || request.Details == (api.Details{}) {
			return api.CodeInvalid.Errorf("name a secret, and an expiry, an owner or a note for it")
		}
		return ad.DB.Update(func(tx store.Tx) error {
			heads, err := change.Describe(tx, a.Actor, secrets, request.Details)
			listing = []api.Listed{}
			for _, head := range ad.ScopeOf(caller, config.See, config.Get).TrimVersions(heads) {
				listing = append(listing, vault.Listed(tx, head))
			}
			return err
		})
	})
	return listing, ad.suggestSecret(caller, err)
}
