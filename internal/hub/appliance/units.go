// Package appliance fits the hub's systemd units to hub.toml, and keeps the key
// for unattended boot. Start at [Derive].
package appliance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"postern/internal/account"
	"postern/internal/hub/config"
	"postern/internal/names"
	"postern/internal/systemdunit"
	"postern/internal/tomlfile"
)

// Service is the hub's service and socket.
const Service systemdunit.Service = "postern"

// User is who the service runs as.
const User = "postern"

// maxSocketPath is what fits in a Unix socket's address.
const maxSocketPath = 107

// Derive returns the drop-ins that cfg calls for.
func Derive(cfg *config.Hub) (systemdunit.Set, error) {
	if len(cfg.AdminSocket) > maxSocketPath {
		return nil, fmt.Errorf("%s: systemd cannot open an admin_socket whose path has more than %d bytes", cfg.Path, maxSocketPath)
	}
	return systemdunit.NewSet(map[string]*systemdunit.File{Service.Unit(): service(cfg), Service.Socket(): socket(cfg)})
}

func service(cfg *config.Hub) *systemdunit.File {
	f := new(systemdunit.File)
	for _, path := range cfg.SecretFiles() {
		if path == cfg.PassphraseFile {
			continue // see HandOver
		}
		if strings.ContainsAny(path, ` \"'`) {
			continue // systemd 257 would fail the service, silently; the hub tries the file itself
		}
		f.Set("Service", "LoadCredential", config.CredentialFor(path)+":"+path)
		// A missing file then reads as empty, and the hub says which it is.
		f.Set("Service", "SetCredential", config.CredentialFor(path)+`:\n`)
	}
	for _, name := range cfg.Credentials() {
		f.Set("Service", "LoadCredential", name)
	}
	f.Open(systemdunit.Paths{State: cfg.StateDir, Read: tomlfile.LinkedFolders(cfg.Path), WriteIfThere: cfg.WritablePaths})
	f.AwaitMounts(cfg.SecretFiles()...)
	return f
}

func socket(cfg *config.Hub) *systemdunit.File {
	f := new(systemdunit.File)
	f.Set("Socket", "ListenStream", "")
	f.Listen(cfg.Listen)
	f.Set("Socket", "ListenStream", cfg.AdminSocket)
	// The socket opens before a directory is up, and would fail on one of its groups.
	isLocal := names.CheckAccount(cfg.AdminGroup) == nil && account.IsLocalGroup(cfg.AdminGroup)
	if isLocal {
		f.Set("Socket", "SocketGroup", cfg.AdminGroup)
		f.Set("Socket", "SocketMode", "0660")
	}
	if len(cfg.Access) > 0 || cfg.AdminGroup != "" && !isLocal {
		f.Set("Socket", "SocketMode", "0666") // the hub decides, by the caller's credentials
	}
	return f
}

// Prepare makes the directories that the hub writes to, if they are missing.
func Prepare(ctx context.Context, cfg *config.Hub) error {
	user, err := systemdunit.LookUp(User)
	if err != nil {
		return err
	}
	// Made under a mount that has failed, one would keep the backups on the hub's own disk, and nobody would know.
	mounted := slices.DeleteFunc(slices.Clone(cfg.WritablePaths), func(path string) bool { return systemdunit.LacksMount(ctx, path) })
	return user.MakeDirs(true, append(mounted, cfg.StateDir)...)
}
