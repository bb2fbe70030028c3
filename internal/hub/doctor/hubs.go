package doctor

import (
	"errors"
	"fmt"
	"strings"

	"postern/internal/api"
	"postern/internal/doctor"
	"postern/internal/hub/redundancy"
)

// members examines the hubs that share the vault. Without a majority, only this hub's own view is at hand.
func members(hubs api.Hubs) (r doctor.Report) {
	if hubs.Active == "" {
		r.Check("majority", errors.New("no hub is active, so nothing is changed or delivered"),
			"start the other hubs, or mend the network; only if they are lost for good: postern hub recover")
	}
	for _, w := range redundancy.Weaknesses(hubs) {
		if w.Kind == redundancy.LockedStandby && w.Member == hubs.Asked {
			continue // the finding on the vault says so
		}
		r.Check(strings.TrimSpace("hubs "+w.Member), errors.New(w.Problem), w.Fix)
	}
	if hubs.Active == "" {
		return r
	}
	summary := fmt.Sprintf("%s is active, and %d of the %d hubs may fail", hubs.Active, hubs.MayFail, len(hubs.Members))
	if hubs.MayFail < 1 {
		r.Check("redundancy", errors.New(summary), "have three hubs or more, each running and unlocked: see `postern hub ls`")
	} else {
		r = append(r, doctor.Finding{Subject: "redundancy", Verdict: doctor.OK, Detail: summary})
	}
	return r
}
