package firewall

import (
	"context"
	"io/fs"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"postern/internal/command"
	"postern/internal/systemdunit"
)

// sshPorts returns each port on which an SSH server listens, or is configured to listen.
func sshPorts(root fs.FS) []int {
	return slices.Concat([]int{22}, configuredPorts(root, "etc/ssh/sshd_config", 0), listeningPorts(root))
}

// configuredPorts reads sshd's config. `sshd -T` would fail while sshd is stopped.
func configuredPorts(root fs.FS, file string, depth int) (ports []int) {
	const maxDepth = 16 // sshd's own
	text, _ := fs.ReadFile(root, file)
	for line := range strings.Lines(string(text)) {
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n=\"", r) })
		if len(words) < 2 {
			continue
		}
		switch strings.ToLower(words[0]) {
		case "port":
			if port, err := net.LookupPort("tcp", words[1]); err == nil {
				ports = append(ports, port)
			}
		case "listenaddress":
			ports = appendPort(ports, words[1])
		case "include":
			for _, pattern := range words[1:] {
				if !path.IsAbs(pattern) {
					pattern = "/etc/ssh/" + pattern
				}
				files, _ := fs.Glob(root, path.Clean(pattern)[1:])
				for _, included := range files {
					if depth < maxDepth {
						ports = append(ports, configuredPorts(root, included, depth+1)...)
					}
				}
			}
		}
	}
	return ports
}

func appendPort(ports []int, address string) []int {
	_, text, _ := net.SplitHostPort(address)
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return append(ports, int(port))
	}
	return ports
}

// listeningPorts finds the ports of running SSH servers, which may not be in the config.
// Only a server's first process counts, since the processes of sessions have forwarded ports.
// Only root's sockets count, since any user can name a process sshd.
func listeningPorts(root fs.FS) (ports []int) {
	sshSockets := map[string]bool{}
	stats, _ := fs.Glob(root, "proc/[0-9]*/stat")
	for _, stat := range stats {
		text, _ := fs.ReadFile(root, stat)
		fields := strings.Fields(string(text)) // pid, (name), state, parent
		if len(fields) < 4 || fields[1] != "(sshd)" && fields[1] != "(dropbear)" || fields[3] != "1" {
			continue
		}
		descriptors, _ := fs.Glob(root, path.Dir(stat)+"/fd/*")
		for _, descriptor := range descriptors {
			socket, _ := fs.ReadLink(root, descriptor)
			sshSockets[socket] = true
		}
	}
	for _, table := range []string{"proc/net/tcp", "proc/net/tcp6"} {
		text, _ := fs.ReadFile(root, table)
		for line := range strings.Lines(string(text)) {
			const listening, superuser = "0A", "0"
			fields := strings.Fields(line)
			if len(fields) < 10 {
				continue
			}
			address, state, uid, inode := fields[1], fields[3], fields[7], fields[9]
			if state != listening || uid != superuser || !sshSockets["socket:["+inode+"]"] {
				continue
			}
			_, hex, _ := strings.Cut(address, ":")
			if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
				ports = append(ports, int(port))
			}
		}
	}
	return ports
}

// socketUnitPorts returns the ports that systemd opens for SSH, and for a hub on this machine.
func socketUnitPorts(ctx context.Context) (ports []int) {
	args := []string{"show", "--value", "--property=Listen", "ssh.socket", "sshd.socket"}
	if systemdunit.Active(ctx, "postern.socket") {
		args = append(args, "postern.socket")
	}
	listing, _ := command.Output(ctx, nil, "systemctl", args...)
	for word := range strings.FieldsSeq(string(listing)) {
		ports = appendPort(ports, word)
	}
	return ports
}
