package dashboard

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"postern/internal/api"
	"postern/internal/wire"
)

// change is the pushes of one revision that are in one state.
type change struct {
	Number uint64
	State  wire.TargetState
	Pushes []api.HeldBrief
}

func (s *site) held(ctx context.Context, v *view) error {
	v.Tab, v.Title = "held", "Held pushes"
	err := s.overview(ctx, v, api.OverviewRequest{Held: v.query(heldRows)})
	var changes []*change
	list := crc32.NewIEEE()
	for _, push := range v.Held.Items {
		fmt.Fprint(list, push.HeldRef, push.State)
		if last := len(changes) - 1; last < 0 || changes[last].Number != push.Change || changes[last].State != push.State {
			changes = append(changes, &change{Number: push.Change, State: push.State})
		}
		last := changes[len(changes)-1]
		last.Pushes = append(last.Pushes, push)
	}
	v.Body = struct {
		Changes          []*change
		Pager            pager
		Approved, Denied int
		// List changes with the pushes, and the news of a decision then goes.
		List uint32
	}{changes, pagerOf(v, v.Held, heldRows), v.number("approve"), v.number("deny"), list.Sum32()}
	return err
}

// ballot is what the review page's two buttons would decide, as api.HeldRefs in JSON.
type ballot struct {
	Approve, Deny []string
	// Page tells a second click from a second review.
	Page string
	// Beyond counts the pushes that the operator may see, but not decide.
	Beyond int
	// Withdraws says that some of Deny have an approval, which is not yet spent.
	Withdraws bool
	// Denied is the versions in Approve that were denied before, by NAME:VERSION. The operator must tick each.
	Denied map[string]api.HeldSecret
	// Guarded is the arguments of `postern approve` for the pushes that only an approver's own key can release.
	Guarded []string
}

// review is the only page with buttons that decide. It never refreshes, so the
// pushes cannot change between the operator's look and their click. That of one
// target has room for all of its versions.
func (s *site) review(ctx context.Context, v *view) error {
	v.Tab, v.Title, v.Still = "held", "Review", true
	if err := s.overview(ctx, v, api.OverviewRequest{Held: v.query(api.MaxPage), HeldNames: wire.MaxTargetValues}); err != nil {
		return err
	}
	b := ballot{Denied: map[string]api.HeldSecret{}, Page: rand.Text()}
	for _, push := range v.Held.Items {
		ref, err := json.Marshal(push.HeldRef)
		if err != nil {
			return err
		}
		switch {
		case !push.MayDecide:
			b.Beyond++
			continue
		case push.State == api.Approved:
			b.Withdraws = true
		case len(push.Approvers) > 0:
			b.guard(push)
		default:
			b.Approve = append(b.Approve, string(ref))
			for _, secret := range push.Secrets {
				if secret.DeniedBy != "" {
					b.Denied[secret.String()] = secret
				}
			}
		}
		if push.State != wire.Denied {
			b.Deny = append(b.Deny, string(ref))
		}
	}
	v.Body = b
	return nil
}

// guard names the push's target, since the number of its change would release others too.
func (b *ballot) guard(push api.HeldBrief) {
	b.Guarded = append(b.Guarded, push.Node+"/"+push.Target)
	for _, secret := range push.Secrets {
		if flag := "--denied=" + secret.String(); secret.DeniedBy != "" && !slices.Contains(b.Guarded, flag) {
			b.Guarded = append(b.Guarded, flag)
		}
	}
}
