package apply

import (
	"os"
	"slices"
	"time"

	"postern/internal/node/ledger"
	"postern/internal/render"
	"postern/internal/wire"
)

// Report fills in the files' part of a beat.
func (e *Engine) Report(beat *wire.Beat) {
	e.mu.Lock()
	defer e.mu.Unlock()
	beat.Targets, beat.Keeps, beat.Forgot = e.reports(), e.keeps, e.forgot
	room := wire.MaxLeftoverSelectors
	for _, leftover := range e.leftovers[:min(len(e.leftovers), wire.MaxLeftovers)] {
		l := leftover.Leftover
		l.Selectors = l.Selectors[:min(len(l.Selectors), room)]
		l.Path, l.Reason = wire.Printable(l.Path), wire.Printable(l.Reason)
		beat.Leftovers = append(beat.Leftovers, l)
		room -= len(l.Selectors)
	}
}

func (e *Engine) reports() []wire.TargetReport {
	reports := make([]wire.TargetReport, 0, len(e.targets))
	for _, t := range e.targets {
		if t.config != nil {
			reports = append(reports, t.report())
		}
	}
	return reports
}

// Working reports whether the report is about to change: it lags, or a target
// is being applied and waits for no unit to settle.
func (e *Engine) Working() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	var watched []string
	for _, t := range e.targets {
		if t.onTrial {
			watched = append(watched, t.shared...)
		}
	}
	return e.reportLags || slices.ContainsFunc(e.targets, func(t *target) bool {
		return !overlap(t.shared, watched) && t.report().State == wire.Applying
	})
}

// Leftovers lists the files that Postern wrote and no longer updates.
func (e *Engine) Leftovers() []ledger.Leftover {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.leftovers
}

// Status is a target as the node's own root sees it.
type Status struct {
	wire.TargetReport
	Path string `json:"path"`
	// Ready is whether its files are in place, so that a service can start.
	Ready bool `json:"ready"`
	// HookOutput may quote a value.
	HookOutput string    `json:"hook_output,omitempty"`
	RetryAt    time.Time `json:"retry_at,omitzero"`
	// Retrying says that it has failed, and is being tried again.
	Retrying bool `json:"retrying,omitempty"`
}

// Status reports every target.
func (e *Engine) Status() []Status {
	e.mu.Lock()
	statuses := make([]Status, len(e.targets))
	paths := make([][]string, len(e.targets))
	for i, t := range e.targets {
		statuses[i] = Status{TargetReport: t.report(), Path: t.config.Path, Ready: !t.unvalidated}
		statuses[i].Retrying = statuses[i].State == wire.Applying && t.retrying != ""
		if f := t.failure(); f != nil {
			statuses[i].HookOutput, statuses[i].RetryAt = f.output, f.retryAt
		}
		paths[i] = t.neededPaths()
	}
	e.mu.Unlock()

	for i := range statuses {
		statuses[i].Ready = statuses[i].Ready && len(paths[i]) > 0 && !slices.ContainsFunc(paths[i], missing)
	}
	return statuses
}

// neededPaths must all exist for the target to be ready.
func (t *target) neededPaths() []string {
	switch {
	case t.config.Format != render.Directory:
	case len(t.paths) > 0:
		return t.paths
	case !t.record.Folder || t.record.Values == nil:
		return t.inherited
	}
	return []string{t.config.Path} // one file, or a folder whose secrets have all been removed
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}
