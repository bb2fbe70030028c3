package apply

import (
	"os"
	"slices"
	"time"

	"postern/internal/render"
	"postern/internal/wire"
)

// Status is a target as the node's own root sees it.
type Status struct {
	wire.TargetReport
	Path string `json:"path"`
	// Ready is whether its files are in place, so that a service can start.
	Ready bool `json:"ready"`
	// HookOutput may quote a value.
	HookOutput string    `json:"hook_output,omitempty"`
	RetryAt    time.Time `json:"retry_at,omitzero"`
}

// Status reports every target.
func (e *Engine) Status() []Status {
	e.mu.Lock()
	statuses := make([]Status, len(e.targets))
	paths := make([][]string, len(e.targets))
	for i, t := range e.targets {
		statuses[i] = Status{TargetReport: t.report(), Path: t.config.Path, Ready: !t.unproven}
		if f := t.failure(); f != nil {
			statuses[i].HookOutput, statuses[i].RetryAt = f.output, f.retryAt
		}
		if paths[i] = t.paths; t.config.Format != render.Directory {
			paths[i] = []string{t.config.Path}
		}
	}
	e.mu.Unlock()

	for i := range statuses {
		statuses[i].Ready = statuses[i].Ready && len(paths[i]) > 0 && !slices.ContainsFunc(paths[i], missing)
	}
	return statuses
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}
