// Package systemdunit turns a config into drop-ins for the units under systemd/, and
// keeps systemd's copy of them current. Start at [Service].
//
// A generator writes them at boot. Before each start of the service, Refresh
// derives them again and has systemd reload if they differ.
package systemdunit

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"postern/internal/names"
	"postern/internal/pinnedtls"
)

// File is one drop-in. Every value stays text: one that a unit file cannot
// hold makes Text fail.
type File struct {
	text    strings.Builder
	section string
	err     error
}

// Set adds a setting that takes the whole line as its value. An empty one resets a list.
func (f *File) Set(section, key, value string) {
	if !utf8.ValidString(value) || strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsGraphic(r) }) ||
		value != strings.TrimSpace(value) || strings.HasSuffix(value, `\`) {
		f.err = errors.Join(f.err, fmt.Errorf("a unit file cannot hold %q (for %s=): choose another name", value, key))
		return
	}
	if section != f.section {
		f.section = section
		fmt.Fprintf(&f.text, "[%s]\n", section)
	}
	fmt.Fprintf(&f.text, "%s=%s\n", key, strings.ReplaceAll(value, "%", "%%"))
}

var quoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Add adds words to a setting that takes a list.
func (f *File) Add(section, key string, words ...string) {
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		f.Set(section, key, `"`+quoter.Replace(word)+`"`)
	}
}

// Text is the file's content.
func (f *File) Text() (string, error) { return f.text.String(), f.err }

// Listen adds a socket for the `listen` key of either config.
func (f *File) Listen(listen string) {
	address, err := pinnedtls.ParseListen(listen)
	f.err = errors.Join(f.err, err)
	if Everywhere(address) {
		f.Set("Socket", "ListenStream", strconv.Itoa(int(address.Port())))
	} else {
		f.Set("Socket", "ListenStream", address.String())
	}
}

// Everywhere reports whether address stands for all the machine's, as it does for net.Listen.
func Everywhere(address netip.AddrPort) bool {
	return !address.Addr().IsValid() || address.Addr().IsUnspecified()
}

// Paths is the parts of the file system that a service needs.
type Paths struct {
	State       string
	Read, Write []string
	// WriteIfThere is folders that the service can do without, if their mounts fail.
	WriteIfThere []string
}

var plainState = regexp.MustCompile(`^/var/lib/(postern[A-Za-z0-9_.-]*)$`)

// Open opens the sandbox of the shipped units just enough for paths.
func (f *File) Open(paths Paths) {
	write := slices.Clone(paths.Write)
	// systemd gives a StateDirectory, and everything in it, to the service's user. That makes a change of profile
	// work. So it must be used only for Postern's own directories.
	if match := plainState.FindStringSubmatch(paths.State); match != nil {
		f.Set("Service", "StateDirectory", match[1])
		f.Set("Service", "StateDirectoryMode", "0700")
	} else {
		write = append(write, paths.State)
	}
	f.Uncover(paths.Read, slices.Concat(write, paths.WriteIfThere))
	f.AwaitMounts(paths.WriteIfThere...)
	f.Add("Unit", "RequiresMountsFor", slices.Concat(write, paths.Read)...)
}

// Uncover lets the service see some paths, and write in others.
func (f *File) Uncover(read, write []string) {
	all := slices.Concat(write, read)
	if slices.ContainsFunc(all, within("/home", "/root", "/run/user")) {
		f.Set("Service", "ProtectHome", "read-only")
	}
	if slices.ContainsFunc(all, within("/tmp", "/var/tmp")) {
		f.Set("Service", "PrivateTmp", "no")
	}
	if slices.ContainsFunc(write, within("/dev/shm")) {
		f.Set("Service", "RemoveIPC", "no") // or each stop would delete the user's files there
	}
	var writable []string
	for _, path := range write {
		// Services remove and remake their directories here, which would undo a mount on one.
		if within("/run", "/var/run")(path) && !within("/run/user")(path) {
			path = "/run"
		}
		writable = append(writable, "-"+filepath.Clean(path)) // one missing directory must not stop the service
	}
	f.Add("Service", "ReadWritePaths", writable...)
}

func within(roots ...string) func(string) bool {
	return func(path string) bool {
		return slices.ContainsFunc(roots, func(root string) bool { return names.Under(path, root) })
	}
}
