package doctor

import (
	"errors"
	"fmt"

	"postern/internal/cli"
	"postern/internal/doctor"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/daemon"
	"postern/internal/systemdunit"
)

// loadConfig examines the config at path, and sets e.cfg to the config that the node
// uses, which may be the last good one. It reports whether there is any.
func (e *exam) loadConfig(path string) bool {
	fix := "edit " + cli.ShellQuote(path)
	written, fault := config.LoadUsable(path)
	if fault != nil {
		fix = "edit " + cli.ShellQuote(doctor.FileAtFault(fault, path))
	}
	var err error
	if e.cfg, err = appliance.Chosen(path, config.LoadUsable); err != nil {
		return e.Require("config", err, fix+", which `postern-node enroll` writes at first")
	}
	if fault == nil && e.packaged && e.cfg.Fallback != "" {
		_, fault = appliance.Derive(written)
	}
	e.configOK = e.Require("config", fault, fix+", and reload  # the rest is examined with the last good config")
	for _, broken := range e.cfg.Broken {
		e.Check("drop-in", fmt.Errorf("%w\n%s", broken.Err, broken.Outcome()),
			"edit "+cli.ShellQuote(broken.Path)+", and reload")
	}
	if !e.configOK || !e.packaged {
		return true
	}
	if len(written.Groups) > 0 {
		e.configOK = e.Check("groups", appliance.CheckGroups(written),
			"add it with `groupadd --system`, or take it out of groups")
	}
	if written.Profile == config.Unprivileged {
		readable := e.Check("access to the config", appliance.CheckReadable(written),
			"let the group "+appliance.User+" read it")
		e.configOK = e.configOK && readable
	}
	return true
}

// derive returns the drop-ins that the units should have. It leaves out what a start
// from the last good config adds, since the config may have broken after the start.
func (e *exam) derive() (systemdunit.Set, error) {
	cfg := *e.cfg
	cfg.Fallback = ""
	return appliance.Derive(&cfg)
}

// fallback examines whether the running node is on its last good config, where it stays until a reload.
func (e *exam) fallback(status daemon.Status) {
	fix := "postern-node reload --config " + cli.ShellQuote(e.cfg.Path)
	if !e.configOK {
		fix += "  # once the config is corrected"
	}
	switch {
	case status.Fallback != "":
		err := fmt.Errorf("the node runs on its last good config, and no later edit is in force. "+
			"When it started: %w", status.Fallback)
		e.Check("running config", err, fix)
	case status.BrokenDropIns != "" && e.cfg.Broken == nil:
		e.Check("running config", fmt.Errorf("at the last reload, %w", status.BrokenDropIns), fix)
	case e.cfg.Fallback != "" && e.configOK: // a SIGHUP reaches only the node
		e.Check("running config", errors.New("the firewall still follows the last good config"), fix)
	}
}
