package appliance

import (
	"errors"
	"fmt"
	"os"

	"postern/internal/account"
	"postern/internal/node/config"
	"postern/internal/tomlfile"
)

// Check says why the service could not start from cfg on this machine.
func Check(cfg *config.Node) error {
	if _, err := Derive(cfg); err != nil {
		return fmt.Errorf("%w: %w", config.Reason("no systemd units can be derived from "+cfg.Path), err)
	}
	if err := CheckGroups(cfg); err != nil {
		return err
	}
	return CheckReadable(cfg)
}

// CheckGroups fails if one of cfg's groups does not exist, since systemd would then not start the service.
func CheckGroups(cfg *config.Node) error {
	for _, group := range cfg.Groups {
		if _, err := account.FindGroup(group); err != nil {
			return config.Reason(fmt.Sprintf("%s: groups: this machine has no group %q", cfg.Path, group))
		}
	}
	return nil
}

// CheckReadable fails if the unprivileged service may not read cfg, a drop-in, its proxy's
// password or one of its template files. Only root can find that out.
func CheckReadable(cfg *config.Node) error {
	if cfg.Profile != config.Unprivileged || os.Geteuid() != 0 {
		return nil
	}
	service, err := Account(cfg)
	if err != nil {
		return err
	}
	groups, _ := account.GroupsOf(User) // systemd gives the service these too
	groups = append(groups, service.GID)
	for _, group := range cfg.Groups {
		if id, err := account.FindGroup(group); err == nil {
			groups = append(groups, id)
		}
	}
	paths := tomlfile.Paths(cfg.Path)
	if cfg.ProxyPasswordFile != "" {
		paths = append(paths, cfg.ProxyPasswordFile)
	}
	for _, t := range cfg.Targets {
		if t.TemplateFile != "" {
			paths = append(paths, t.TemplateFile)
		}
	}
	return service.WithFileRights(groups, func() error { return checkOpens(paths) })
}

func checkOpens(paths []string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if errors.Is(err, os.ErrPermission) {
			return config.Reason(fmt.Sprintf("the user %s cannot read %s", User, path))
		}
		if err == nil {
			_ = file.Close()
		}
	}
	return nil
}
