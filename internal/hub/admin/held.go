package admin

import (
	"slices"

	"postern/internal/api"
	"postern/internal/hub/approvals"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
)

// ListHeld reports the pushes that await approval, were denied, or have an approval that is not yet spent.
func (ad *Admin) ListHeld(caller Caller, request api.HeldRequest) ([]api.Held, error) {
	sees, err := ad.Authorise(caller, "held", config.See, config.Approve)
	if err != nil {
		return nil, err
	}
	asked := map[string]bool{}
	for _, word := range request.Words {
		asked[word] = true
	}
	reviews, err := ad.Approvals.List(sees)
	approvals.Sort(reviews)
	list := []api.Held{}
	for _, r := range reviews {
		if len(asked) == 0 || slices.ContainsFunc(r.Names(), func(name string) bool { return asked[name] }) {
			list = append(list, r.Held)
		}
	}
	return list, err
}

// HeldValues returns the values of held pushes, for an approver to see and sign.
func (ad *Admin) HeldValues(caller Caller, refs []api.HeldRef) (values api.HeldValues, err error) {
	reviews, err := ad.Approvals.Find(refs)
	if err != nil {
		return nil, err
	}
	err = ad.PerformOn(caller, "get", approvals.Carried(reviews), "every secret of those targets", func(a audit.Act) error {
		values, err = ad.Approvals.Values(a, reviews)
		return err
	})
	return values, err
}

// Decide approves or denies held pushes.
func (ad *Admin) Decide(caller Caller, request api.Decision) (none, error) {
	reviews, err := ad.Approvals.Find(request.Pushes)
	if err != nil {
		return none{}, err
	}
	action := "approve"
	if request.Deny {
		action = "deny"
	}
	decide := func(a audit.Act) error {
		if err := ad.Rotations.CheckApproval(approvals.Overwritten(reviews)); err != nil && !request.Deny {
			return err
		}
		return ad.Approvals.Decide(a, request)
	}
	return none{}, ad.PerformOn(caller, action, approvals.Covered(reviews), "every name that would change", decide)
}
