package apply

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"postern/internal/backoff"
	"postern/internal/node/config"
	"postern/internal/node/units"
)

// hookKind is the config key that a hook comes from.
type hookKind string

const (
	validateCommand hookKind = "validate"
	reloadCommand   hookKind = "reload"
	reloadUnit      hookKind = "reload of"
	restartUnit     hookKind = "restart of"
)

// hook is a command, or a unit's name as the only word.
type hook struct {
	kind    hookKind
	argv    []string
	timeout time.Duration
}

// key is the same for the targets that share a hook. Reloading and restarting one unit count as the same hook.
func (h hook) key() string {
	if h.isUnit() {
		return h.argv[0]
	}
	return fmt.Sprintf("%s %q", h.kind, h.argv)
}

func (h hook) paceKey() string { return string(h.kind) + " " + h.key() }

func (h hook) isUnit() bool { return h.kind == reloadUnit || h.kind == restartUnit }

func (h hook) equal(other hook) bool { return h.kind == other.kind && slices.Equal(h.argv, other.argv) }

func (h hook) pace() backoff.Pace {
	if h.kind == restartUnit {
		return restartPace
	}
	return reloadPace
}

func reloadHooks(c *config.Target) (hooks []hook) {
	timeout := time.Duration(c.HookTimeout)
	if c.Reload != nil {
		hooks = append(hooks, hook{reloadCommand, c.Reload, timeout})
	}
	for _, unit := range c.ReloadUnits {
		hooks = append(hooks, hook{reloadUnit, []string{unit}, timeout})
	}
	for _, unit := range c.RestartUnits {
		hooks = append(hooks, hook{restartUnit, []string{unit}, timeout})
	}
	return hooks
}

// sharedHooks returns the keys of those of c's hooks that may see other targets' files too.
func sharedHooks(c *config.Target) (keys []string) {
	if c.Observe {
		return nil
	}
	if c.Validate != nil && !validatesStaged(c) {
		keys = append(keys, validateHook(c, "").key())
	}
	for _, h := range reloadHooks(c) {
		keys = append(keys, h.key())
	}
	return keys
}

// validatesStaged reports whether c's validate takes the staged copy, and so runs before the swap.
func validatesStaged(c *config.Target) bool {
	return slices.ContainsFunc(c.Validate, func(word string) bool { return strings.Contains(word, config.StagedFile) })
}

func validateHook(c *config.Target, staged string) hook {
	argv := make([]string, len(c.Validate))
	for i, word := range c.Validate {
		argv[i] = strings.ReplaceAll(word, config.StagedFile, staged)
	}
	return hook{validateCommand, argv, time.Duration(c.HookTimeout)}
}

// run returns nil on success. acted is false for a unit that was left stopped.
func (h hook) run(p *pass, evenIfStopped bool) (acted bool, f *failure) {
	ctx, cancel := context.WithTimeout(p.ctx, h.timeout)
	defer cancel()
	defer p.Pulse.Excuse(h.timeout)()
	var output string
	var err error
	if h.isUnit() {
		acted, err = p.Units.Refresh(ctx, h.argv[0], h.kind == restartUnit, evenIfStopped)
	} else {
		acted = true
		output, err = runCommand(ctx, p.Launch, h.argv)
	}
	if err == nil {
		return acted, nil
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("it took longer than hook_timeout (%s)", h.timeout)
	}
	err = fmt.Errorf("%s %s failed: %w", h.kind, h.argv[0], err)
	if h.kind == validateCommand {
		f = failureOf(err)
	} else {
		f = reloadFailure(err)
	}
	f.output = output
	return acted, f
}

func runCommand(ctx context.Context, launch Launcher, argv []string) (output string, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", err
	}
	// The pipe is read for as long as any process has it open, so a hook may leave a daemon running.
	var last tail
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer reader.Close()
		_, _ = reader.WriteTo(&last)
	}()

	if launch == nil {
		launch = units.LaunchChild
	}
	err = launch(ctx, argv, writer)
	_ = writer.Close()
	if err == nil {
		return "", nil
	}
	select {
	case <-drained:
	case <-time.After(200 * time.Millisecond):
	}
	return last.String(), err
}

// Launcher runs a command until it exits or ctx ends.
type Launcher func(ctx context.Context, argv []string, output *os.File) error

// tail keeps the end of a hook's output.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

const maxOutput = 8 << 10

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = slices.Delete(t.kept, 0, max(0, len(t.kept)-maxOutput))
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}
