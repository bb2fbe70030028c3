package doctor

import (
	"errors"
	"os/exec"

	"postern/internal/cli"
)

// rotations finds a missing command now, and not on the day when a rotation falls due.
func (e *exam) rotations() {
	for _, r := range e.cfg.Rotations {
		_, addErr := exec.LookPath(r.Add[0])
		_, retireErr := exec.LookPath(r.Retire[0])
		e.Check("rotation "+r.Name, errors.Join(addErr, retireErr),
			"install the command, or edit "+cli.ShellQuote(e.cfg.Path))
	}
}
