package secretadmin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"postern/internal/api"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/config"
	"postern/internal/hub/vault"
	"postern/internal/names"
)

// Derive has a name follow other secrets, which the caller must be allowed to read.
func (ad *Secrets) Derive(ctx context.Context, caller Caller, request api.DeriveRequest) (result api.Edited, err error) {
	if request.Link != "" && request.Template.Len() > 0 {
		return result, api.CodeInvalid.Errorf("give either a template or a link, and not both")
	}
	recipe, err := change.LinkTo(request.Link)
	if request.Link == "" {
		recipe, err = change.ParseTemplate(request.Template.Value)
	}
	if err != nil {
		return result, err
	}
	secrets := []string{request.Name}
	err = ad.Perform(caller, "derive", secrets, func(a audit.Act) error {
		result, err = ad.makeChange(ctx, caller, a, secrets, request.Care, func(c *change.Change) error {
			if request.IfMissing && c.KeepIfSet(request.Name) {
				return nil
			}
			if head, unset := vault.Head(c.Tx, request.Name); request.Link != "" && unset == nil && !head.Origin.IsDerived() && !request.Overwrite {
				return api.CodeConflict.Errorf("%s has a value of its own, so nothing was stored: give the link's name first and its source second, or pass --overwrite to replace it", request.Name)
			}
			c.AllowsEmpty = request.AllowEmpty
			c.Describe(request.Name, request.Details)
			return cmp.Or(c.CheckNotFolder(request.Name), c.Define(request.Name, recipe))
		})
		return err
	})
	return result, ad.suggestSecret(caller, err)
}

// Copy stores a secret or a folder under another name too.
func (ad *Secrets) Copy(ctx context.Context, caller Caller, request api.CopyRequest) (api.Edited, error) {
	return ad.transfer(ctx, caller, "cp", request, []config.Verb{config.Get}, func(c *change.Change) error { return c.Copy(request) })
}

// Move gives a secret or a folder another name.
func (ad *Secrets) Move(ctx context.Context, caller Caller, request api.CopyRequest) (api.Edited, error) {
	return ad.transfer(ctx, caller, "mv", request, []config.Verb{config.Get, config.Remove}, func(c *change.Change) error {
		old, err := c.Rename(request)
		if err != nil {
			return err
		}
		c.Result.LostBy = slices.Concat(ad.usersOf(old), ad.Fleet.Suppliers(old))
		if len(c.Result.LostBy) > 0 && !request.Force {
			return c.NeedForce(api.CodeConflict.Errorf("%s would lose a secret that is in use, so nothing was moved: "+
				"pass --force to move it anyway", names.Summarise(c.Result.LostBy)))
		}
		return nil
	})
}

// transfer needs the verbs on the source, and set on the destination.
func (ad *Secrets) transfer(
	ctx context.Context, caller Caller, action string, request api.CopyRequest, verbs []config.Verb, write func(*change.Change) error,
) (result api.Edited, err error) {
	from, to := strings.TrimSuffix(request.From, "/"), []string{strings.TrimSuffix(request.To, "/")}
	if err := names.CheckSecret(from); err != nil {
		return result, api.CodeInvalid.Wrap(err)
	}
	err = ad.Perform(caller, action, to, func(a audit.Act) error {
		for _, verb := range verbs {
			if !ad.ScopeOf(caller, verb).Has(from) {
				return gate.NeedsVerb(caller, verb, from)
			}
		}
		result, err = ad.makeChange(ctx, caller, a, to, request.Care, write)
		return err
	})
	return result, ad.suggestSecret(caller, err)
}
