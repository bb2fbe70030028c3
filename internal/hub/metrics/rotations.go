package metrics

import "postern/internal/api"

func (s scrape) rotations(list []api.Rotation) {
	last := s.moment("rotation_last", "When the last turn that went well began.", "rotation")
	next := s.moment("rotation_next", "When the schedule begins the next turn.", "rotation")
	step := s.gauge("rotation_step", "1 for each rotation that has a turn under way.", "rotation", "step")
	failed := s.gauge("rotation_failed", "Whether its last turn went wrong.", "rotation")
	overdue := s.gauge("rotation_overdue", "Whether it should have delivered a new password by now.", "rotation")
	stuck := s.gauge("rotation_unretired", "Whether it cannot take a password off the server.", "rotation")
	for _, r := range list {
		last(r.Last, r.Name)
		next(r.Next, r.Name)
		if r.Step != api.StepIdle {
			step(1, r.Name, string(r.Step))
		}
		failed(flag(r.Failure != ""), r.Name)
		overdue(flag(r.Overdue), r.Name)
		stuck(flag(r.Stuck), r.Name)
	}
}
