package admin

import (
	"errors"
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/audit"
	"postern/internal/hub/exposure"
	"postern/internal/hub/store"
	"postern/internal/hub/vault"
)

// overdue counts the secrets that should be changed. Only administrators are reminded of departed nodes.
func (ad *Admin) overdue(sees access.Scope) (o api.Overdue, err error) {
	count := func(keys *vault.Keys) error {
		return ad.DB.View(func(tx store.Tx) (err error) {
			o.Stopped = nil
			for _, v := range vault.Stopped(tx) {
				if sees.Has(v.Name) {
					o.Stopped = append(o.Stopped, v.Name)
				}
			}
			if o.Expiry, err = ad.Calendar.Count(tx, time.Duration(ad.Config().AlertCertWithin), sees.Has); err == nil && sees.All {
				o.Exposed, err = ad.Exposure.Remind(tx, keys, ad.Registry)
			}
			return err
		})
	}
	// The keys are waited for only if they are needed, so that status answers while they are being replaced.
	if err = count(nil); err == nil && o.Exposed.Uncounted {
		err = ad.Vault.With(count)
	}
	if errors.Is(err, vault.ErrLocked) {
		err = nil
	}
	return o, err
}

// Dismiss ends the reminder of what revoked or removed nodes have had, and returns their names.
func (ad *Admin) Dismiss(caller Caller, request api.DismissRequest) (dismissed []string, err error) {
	err = ad.Perform(caller, "dismiss", nil, func(a audit.Act) error {
		if request.All == (len(request.Nodes) > 0) {
			return api.CodeInvalid.Errorf("name the nodes, or ask for all")
		}
		return ad.DB.Update(func(tx store.Tx) error {
			chosen, err := chooseDeparted(exposure.Undismissed(tx, ad.Registry), request)
			dismissed = []string{}
			for _, d := range chosen {
				a.Node, a.Detail = d.Name, "id "+string(d.ID)
				dismissed, err = append(dismissed, d.Name), errors.Join(err, exposure.Dismiss(tx, d.ID), a.Record(tx))
			}
			return err
		})
	})
	return dismissed, err
}

func chooseDeparted(all []exposure.Departed, request api.DismissRequest) ([]exposure.Departed, error) {
	found := map[string]bool{}
	for _, d := range all {
		found[d.Name], found[string(d.ID)] = true, true
	}
	asked := map[string]bool{}
	for _, word := range request.Nodes {
		if asked[word] = true; !found[word] {
			return nil, api.CodeNotFound.Errorf("there is nothing to dismiss for %.70q: it is not revoked, was sent nothing, or is dismissed already", word)
		}
	}
	return slices.DeleteFunc(all, func(d exposure.Departed) bool { return !request.All && !asked[d.Name] && !asked[string(d.ID)] }), nil
}
