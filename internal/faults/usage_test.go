package faults

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"postern/internal/testfleet"
)

// number returns the number that follows label at the start of a line.
func number(t *testing.T, text []byte, label string) int {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + label + `\s+(\d+)`).FindSubmatch(text)
	if match == nil {
		t.Fatalf("found no %s", label)
	}
	n, err := strconv.Atoi(string(match[1]))
	testfleet.Must(t, err)
	return n
}

// procStatus reads a field of a process's status. Sizes are in KiB.
func procStatus(t *testing.T, p *testfleet.Process, field string) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	testfleet.Must(t, err)
	return number(t, status, field+":")
}
