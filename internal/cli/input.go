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

	"postern/internal/secret"
	"postern/internal/textline"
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

// ErrEmpty is a file without the line that it should hold.
var ErrEmpty = errors.New("empty")

// ReadLine reads a token or the like from a file, or from stdin for "-",
// without the line ending and byte order mark that editors add. At a terminal it prompts.
func ReadLine(path, prompt string) (secret.Value, error) {
	saved, err := ReadPassphrase(path, prompt)
	if line, ok := textline.FromUTF16(saved.Expose()); ok {
		saved.Clear()
		return secret.New(line), err
	}
	return saved, err
}

// ReadPassphrase is ReadLine, but leaves UTF-16 for the vault to decode. A vault from an earlier version opens only
// with the undecoded bytes.
func ReadPassphrase(path, prompt string) (secret.Value, error) {
	if path == "-" && IsTerminal(os.Stdin) {
		return Prompt(prompt)
	}
	content, err := ReadFile(path)
	line, isUTF16 := textline.FromUTF16(content.Expose())
	clear(line)
	if !isUTF16 {
		line = textline.Trim(content.Expose())
		content = secret.New(line)
	}
	switch {
	case err != nil || len(line) > 0:
	case path == "-":
		err = errors.New("nothing came on stdin, and there is no terminal to ask at: pipe it in, or use `ssh -t`")
	default:
		err = fmt.Errorf("%s is %w", path, ErrEmpty)
	}
	return content, err
}

// TrimLine takes the ending off one line of text, as `echo` leaves it. It
// keeps anything else, such as a PEM file or binary data, byte for byte.
func TrimLine(value secret.Value) secret.Value {
	line, ended := bytes.CutSuffix(value.Expose(), []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	if !ended || !utf8.Valid(line) || bytes.ContainsFunc(line, isControl) {
		return value
	}
	return secret.New(line)
}

// Prompt reads one line from the terminal without echoing it.
func Prompt(prompt string) (secret.Value, error) {
	fd := int(os.Stdin.Fd())
	before, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return secret.Value{}, err
	}
	finish := func() {
		_ = unix.IoctlSetTermios(fd, setTermios, before) // or the shell would be left without echo
		fmt.Fprintln(os.Stderr)
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM)
	defer close(interrupted)
	defer signal.Stop(interrupted)
	go func() {
		if _, ok := <-interrupted; ok {
			finish()
			os.Exit(int(Interrupted))
		}
	}()

	quiet := *before
	quiet.Lflag = quiet.Lflag&^(unix.ECHO|unix.ECHONL) | unix.ICANON | unix.ISIG
	quiet.Iflag |= unix.ICRNL
	if err := unix.IoctlSetTermios(fd, setTermios, &quiet); err != nil {
		return secret.Value{}, err
	}
	defer finish()
	fmt.Fprint(os.Stderr, prompt+": ")

	buffer := make([]byte, terminalLine+1)
	defer clear(buffer)
	n, _ := os.Stdin.Read(buffer) // one line; a failure leaves it without its ending
	line, ended := bytes.CutSuffix(buffer[:n], []byte("\n"))
	switch {
	case discardRest(fd, quiet) || len(line) >= terminalLine:
		return secret.Value{}, errors.New("the prompt takes one short line: pipe anything longer in, or give a file")
	case !ended:
		return secret.Value{}, errors.New("nothing was entered")
	}
	return secret.New(bytes.Clone(line)), nil
}

// discardRest reads until the terminal falls silent, and reports whether there
// was more than blank space. The rest of a pasted key would otherwise go to the
// shell, and into its history. Line mode would hide a last line without an ending.
func discardRest(fd int, mode unix.Termios) (more bool) {
	mode.Lflag &^= unix.ICANON
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 0, 1 // a tenth of a second
	if unix.IoctlSetTermios(fd, setTermios, &mode) != nil {
		return false
	}
	buffer := make([]byte, terminalLine)
	defer clear(buffer)
	for {
		n, _ := os.Stdin.Read(buffer)
		if n == 0 {
			return more
		}
		more = more || len(bytes.TrimSpace(buffer[:n])) > 0
	}
}
