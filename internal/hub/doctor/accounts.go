package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"postern/internal/account"
	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/hub/access"
)

const checkDirectory = "if it is in LDAP or SSSD, see that `getent` finds it"

// accounts looks for the users and groups that may use the admin socket, and names each rule whose own is gone.
func (e *exam) accounts() {
	rulesWell := len(e.cfg.Access) > 0
	for _, right := range access.Rights(e.cfg) {
		var problem error
		if right.Problem != "" {
			problem = errors.New(right.Problem)
		}
		if right.Source == api.RightOfAdminGroup {
			e.Check("admin_group", problem, "groupadd --system "+cli.ShellQuote(right.Group)+"  # or, "+checkDirectory)
		}
		if right.Source == api.RightOfRule && problem != nil {
			e.orphanedRule(right)
			rulesWell = false
		}
	}
	if rulesWell {
		e.Check("[[access]]", nil, "")
	}
}

func (e *exam) orphanedRule(right api.Right) {
	problem := fmt.Errorf("%s gives %s on %s to %s: %s", right.Place, strings.Join(right.Verbs, ", "),
		strings.Join(right.Prefixes, ", "), cmp.Or(right.User, "the group "+right.Group), right.Problem)
	if _, isNumber := account.Number(right.User); isNumber {
		e.Doubt("[[access]]", problem.Error()) // a container's user has no account here
		return
	}
	e.Check("[[access]]", problem, "remove the rule before someone else gets that name, or correct it; "+checkDirectory)
}
