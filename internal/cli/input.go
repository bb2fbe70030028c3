package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"postern/internal/secret"
	"postern/internal/wire"
)

// ReadFile reads a file, or stdin for "-", byte for byte and up to the size of one value.
func ReadFile(path string) (secret.Value, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return secret.Value{}, err
		}
		defer file.Close()
	}
	content, err := io.ReadAll(io.LimitReader(file, wire.MaxValue+1))
	if err == nil && len(content) > wire.MaxValue {
		err = fmt.Errorf("%s has more than 1 MiB, the limit for a value", file.Name())
	}
	return secret.New(content), err
}

// ReadLine reads a passphrase or token from a file, or from stdin for "-",
// without what editors add round it. At a terminal it prompts.
func ReadLine(path, prompt string) (secret.Value, error) {
	if path == "-" && IsTerminal(os.Stdin) {
		return Prompt(prompt)
	}
	content, err := ReadFile(path)
	return secret.New(bytes.TrimRight(bytes.TrimPrefix(content.Expose(), []byte("\uFEFF")), "\r\n")), err
}

// TrimLine takes the ending off one line of text, as `echo` leaves it. It
// keeps anything else, such as a PEM file or binary data, byte for byte.
func TrimLine(value secret.Value) secret.Value {
	line, ended := bytes.CutSuffix(value.Expose(), []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	if !ended || !utf8.Valid(line) || bytes.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return value
	}
	return secret.New(line)
}

// terminalLine is the most that the kernel lets a person type on one line.
const terminalLine = 4095

// Prompt reads one line from the terminal without echoing it.
func Prompt(prompt string) (secret.Value, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return secret.Value{}, err
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM)
	defer close(interrupted)
	defer signal.Stop(interrupted)
	go func() {
		if _, ok := <-interrupted; ok {
			_ = term.Restore(fd, before) // or the shell would be left without echo
			os.Exit(130)
		}
	}()

	fmt.Fprint(os.Stderr, prompt+": ")
	line, err := term.ReadPassword(fd)
	fmt.Fprintln(os.Stderr)
	// The rest of a pasted key would go to the shell, and into its history.
	if pending, _ := unix.IoctlGetInt(fd, unix.TIOCINQ); pending > 0 || len(line) >= terminalLine {
		_ = unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH)
		err = errors.New("the prompt takes one short line: pipe anything longer in, or give a file")
	}
	return secret.New(line), err
}
