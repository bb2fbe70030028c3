package systemdunit

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"postern/internal/command"
)

// Set is the text of each unit's drop-in, by the unit's name.
type Set map[string]string

// NewSet collects files by the name of their unit.
func NewSet(files map[string]*File) (Set, error) {
	set := Set{}
	var problems []error
	for unit, file := range files {
		text, err := file.Text()
		set[unit], problems = text, append(problems, err)
	}
	return set, errors.Join(problems...)
}

// Service is the name that a .service and its .socket share.
type Service string

// Unit is the service's unit.
func (s Service) Unit() string { return string(s) + ".service" }

// Socket is the socket's unit.
func (s Service) Socket() string { return string(s) + ".socket" }

const (
	generated = "/run/systemd/generator"
	header    = "# Derived from the config in /etc/postern. Edit that, and not this.\n"
)

// path holds the service's name, since hub and node may both add to one unit.
func (s Service) path(dir, unit string) string {
	return filepath.Join(dir, unit+".d", "50-"+string(s)+".conf")
}

// snapshotPath is where Refresh records the drop-ins that the service was started with. Anything may run `systemctl
// daemon-reload`, and a half-edited config must not then close the socket of a running service.
func (s Service) snapshotPath() string { return "/run/" + string(s) + "-units.json" }

func (s Service) write(dir string, set Set) error {
	for unit, text := range set {
		path := s.path(dir, unit)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(header+text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// Generate is the systemd generator. It writes a drop-in even if derive fails, because Managed looks for that file.
func (s Service) Generate(dir string, derive func() (Set, error)) error {
	var set Set
	snapshot, err := os.ReadFile(s.snapshotPath())
	if err != nil || dir != generated || json.Unmarshal(snapshot, &set) != nil {
		set, err = derive()
	}
	if err != nil {
		set = Set{s.Unit(): ""}
	}
	if errors.Is(err, fs.ErrNotExist) && dir == generated {
		err = nil // installed, and not yet set up
	}
	return errors.Join(err, s.write(dir, set))
}

// Managed reports whether systemd runs here, and has this service's generator.
func (s Service) Managed() bool {
	_, err := os.Stat(s.path(generated, s.Unit()))
	return err == nil
}

// Stale lists the units whose loaded drop-in is not the one in set.
func (s Service) Stale(set Set) []string {
	if !s.Managed() {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(unit string) bool {
		loaded, _ := os.ReadFile(s.path(generated, unit))
		return string(loaded) == header+set[unit]
	})
}

// Refresh makes systemd load set, and reruns those of the loader units that are active. It does nothing if the
// service is already running, since it was then called only because another unit wants the service.
func (s Service) Refresh(ctx context.Context, set Set, loaders ...string) error {
	if !s.Managed() || Active(ctx, s.Unit()) {
		return nil
	}
	// A socket that is ordered after a loader waits for this job too.
	for _, loader := range loaders {
		_ = Systemctl(ctx, "try-reload-or-restart", "--no-block", loader) // the operator may have masked it
	}
	snapshot, err := json.Marshal(set)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.snapshotPath(), snapshot, 0o644); err != nil {
		return err
	}
	stale := s.Stale(set)
	if len(stale) == 0 {
		return nil
	}
	reopen := slices.Contains(stale, s.Socket()) && Active(ctx, s.Socket())
	if reopen {
		if err := Systemctl(ctx, "stop", s.Socket()); err != nil {
			return err
		}
	}
	if err := Systemctl(ctx, "daemon-reload"); err != nil || !reopen {
		return err
	}
	return Systemctl(ctx, "start", "--no-block", s.Socket()) // it is ordered after this process
}

// Add gives the service or its socket one more drop-in until the next boot, for
// what no generator can know. An empty one is removed.
func (s Service) Add(ctx context.Context, unit, name string, f *File) error {
	text, err := f.Text()
	path := filepath.Join("/run/systemd/system", unit+".d", "55-"+name+".conf")
	loaded, _ := os.ReadFile(path)
	if err != nil || string(loaded) == text || !s.Managed() {
		return err
	}
	if err := putDropIn(path, text); err != nil {
		return err
	}
	if err := Systemctl(ctx, "daemon-reload"); err != nil {
		return errors.Join(err, putDropIn(path, string(loaded))) // so that the next call tries again
	}
	return nil
}

func putDropIn(path, text string) error {
	if text == "" {
		return os.Remove(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// Active reports whether a unit is running.
func Active(ctx context.Context, unit string) bool {
	return Systemctl(ctx, "is-active", "--quiet", unit) == nil
}

// Systemctl runs systemctl, which unlike the bus is there early in a boot.
func Systemctl(ctx context.Context, args ...string) error {
	_, err := command.Output(ctx, nil, "systemctl", args...)
	return err
}

// Booted reports whether systemd runs this machine.
func Booted() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}
