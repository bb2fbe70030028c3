package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// atTerminal puts stdin and stderr on a new terminal, and returns the person's end of it.
func atTerminal(t *testing.T) *os.File {
	person, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	must(t, unix.IoctlSetPointerInt(int(person.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(person.Fd()), unix.TIOCGPTN)
	must(t, err)
	program, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	stdin, stderr := os.Stdin, os.Stderr
	os.Stdin, os.Stderr = program, program
	t.Cleanup(func() {
		os.Stdin, os.Stderr = stdin, stderr
		program.Close()
		person.Close()
	})
	return person
}

func TestPromptTakesOneLineAndLeavesNothingToTheShell(t *testing.T) {
	for _, c := range []struct{ name, typed, want, refusal string }{
		{"a line", " p w\r", " p w", ""},
		{"a correction", "px\x7fw\r", "pw", ""},
		{"a paste with CRLF", "pw\r\n", "pw", ""},
		{"a pasted key", "BEGIN\rkey\rEND\r", "", "one short line"},
		{"a last line without an ending", "user\rpassword", "", "one short line"},
		{"a line that the kernel cut", strings.Repeat("x", 5000) + "\r", "", "one short line"},
		{"Ctrl-D", "\x04", "", "nothing was entered"},
	} {
		t.Run(c.name, func(t *testing.T) {
			person := atTerminal(t)
			screen, shown := bufio.NewReader(person), make(chan string, 1)
			go func() {
				_, _ = screen.ReadString(' ')
				_, _ = person.WriteString(c.typed)
				rest, _ := screen.ReadString('\n')
				shown <- rest
			}()
			got, err := Prompt("Value")
			if string(got.Expose()) != c.want || (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("got %q and %v", got.Expose(), err)
			}
			if rest := <-shown; rest != "\r\n" {
				t.Errorf("the terminal showed %q", rest)
			}
			_, err = person.WriteString("ls\r")
			must(t, err)
			if next, _ := bufio.NewReader(os.Stdin).ReadString('\n'); next != "ls\n" {
				t.Errorf("the shell would read %q", next)
			}
			if echo, _ := screen.ReadString('\n'); echo != "ls\r\n" {
				t.Errorf("the shell would echo %q", echo)
			}
		})
	}
}
