package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"postern/internal/test/testfleet"
)

func TestDemoShowsTheChangeAndCleansUpEvenIfInterrupted(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "demo")
	testfleet.Must(t, exec.Command("go", "build", "-o", program, "postern/internal/test/demo").Run())
	play := func(interruptAt string) (output string, code int) {
		temporary := t.TempDir()
		demo := exec.Command(program, filepath.Dir(testfleet.Binary("postern")))
		demo.Env, demo.Stderr = []string{"TMPDIR=" + temporary}, t.Output()
		stdout, err := demo.StdoutPipe()
		testfleet.Must(t, err, demo.Start())
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if output += lines.Text() + "\n"; strings.HasPrefix(lines.Text(), interruptAt) {
				testfleet.Must(t, demo.Process.Signal(os.Interrupt))
			}
		}
		_ = demo.Wait() // the code says how it ended
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
		return output, demo.ProcessState.ExitCode()
	}
	output, code := play("no line says this")
	// Both nodes' files are shown at first, after a change, and after a failover.
	files := regexp.MustCompile(`DB_PASSWORD="\w+"`).FindAllString(output, -1)
	if code != 0 || len(files) != 6 || files[2] != files[3] || files[4] != files[5] || len(slices.Compact(files)) != 3 {
		t.Errorf("exit %d:\n%s", code, output)
	}
	if output, code := play("$ postern-node run --config web1"); code != 130 {
		t.Errorf("interrupted, exit %d:\n%s", code, output)
	}
}
