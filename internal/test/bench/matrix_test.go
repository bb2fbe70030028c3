//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"postern/internal/test/testfleet"
	"postern/internal/wire"
)

// sizes are the matrix's columns. Each makes one thing of the first large.
var sizes = []size{
	{name: "100 secrets", folders: 25, each: 4, bytes: 20},
	{name: "100,000 secrets", folders: 25, each: 4000, bytes: 20},
	{name: "1 MiB values", folders: 25, each: 1, bytes: wire.MaxValue},
	{name: "256 targets", folders: wire.MaxTargets - 2, each: 1, bytes: 20},
	{name: "A million audit rows", folders: 25, each: 4, bytes: 20, auditRows: 1_000_000},
	{name: "100 ms round trip", folders: 25, each: 4, bytes: 20, roundTrip: 100 * time.Millisecond},
}

// untimed is the commands and pages that have no row, and why.
var untimed = map[string]string{
	"postern boot-key": "it needs systemd, and replaces this machine's own boot key",
}

// TestMatrix times every command and page in every scene. -run Matrix/256 picks one scene.
func TestMatrix(t *testing.T) {
	all := slices.Concat(commandsOf(t, "postern"), commandsOf(t, "postern-node"), pagesOf(t))
	for name := range untimed {
		if !slices.Contains(all, name) {
			t.Errorf("%s is left out, but does not exist", name)
		}
	}
	var results table
	for _, size := range sizes {
		t.Run(size.name, func(t *testing.T) {
			s := newScene(t, size, results.column(size.name))
			s.timeFirstRun()
			s.timeSecrets()
			s.timeFleet()
			s.timeChecks()
			s.timeRotation()
			s.timeNode()
			s.timeOffline()
			s.timeSafeChange()
			s.timeAudit()
			s.timeKeys()
			s.timeEnrolment()
			s.timeHubs()
			s.timeRecovery()
			covered := map[string]bool{}
			for row := range s.column.cells {
				covered[subjectOf(row, all)] = true
			}
			for _, name := range all {
				if _, excused := untimed[name]; covered[name] == excused {
					t.Errorf("%s must have either a row or a reason in untimed", name)
				}
			}
		})
	}
	fmt.Print(results.markdown("ms", func(c cell) time.Duration { return c.took.at(50) }))
	fmt.Print(results.markdown("CPU of command, hub and nodes, ms", func(c cell) time.Duration { return c.cpu.at(50) }))
}

// subjectOf is the longest of names with which row begins.
func subjectOf(row string, names []string) (subject string) {
	words := regexp.MustCompile(`/\w*|[\w-]+`).FindAllString(row, -1)
	for i := range words {
		if name := strings.Join(words[:i+1], " "); slices.Contains(names, name) {
			subject = name
		}
	}
	return subject
}

var (
	helpSection = regexp.MustCompile(`(?m)^(\S[^\n]*):\n((?:  .*\n)+)`)
	helpEntry   = regexp.MustCompile(`(?m)^  (\S+)`)
)

// commandsOf is what the help of a program or a group lists, down to the commands that do something.
func commandsOf(t *testing.T, path ...string) (commands []string) {
	name, help := strings.Join(path, " "), testfleet.Command(t, nil, "", path[0], slices.Concat(path[1:], []string{"--help"})...).OK()
	_, help, _ = strings.Cut(help, "Usage:\n")
	for _, section := range helpSection.FindAllStringSubmatch(help, -1) {
		if title := section[1]; title == "Examples" || title == "Aliases" || strings.HasSuffix(title, "Flags") {
			continue
		}
		for _, child := range helpEntry.FindAllStringSubmatch(section[2], -1) {
			commands = append(commands, commandsOf(t, append(slices.Clone(path), child[1])...)...)
		}
	}
	// A group that does something itself has an example with no arguments.
	if commands == nil || regexp.MustCompile(`(?m)^  `+name+`$`).MatchString(help) {
		commands = append(commands, name)
	}
	return commands
}

// pagesOf is "GET /NAME" or "POST /NAME" for each of the dashboard's routes.
func pagesOf(t *testing.T) (pages []string) {
	source := readFile(t, filepath.Join("..", "..", "hub", "dashboard", "dashboard.go"))
	for _, route := range regexp.MustCompile(`"((?:GET|POST) /\w*)`).FindAllStringSubmatch(source, -1) {
		pages = append(pages, route[1])
	}
	if len(pages) == 0 {
		t.Fatal("the dashboard's routes have moved")
	}
	return pages
}
