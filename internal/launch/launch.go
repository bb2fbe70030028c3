// Package launch starts a program with secrets in its environment, for
// `postern run` and `postern-node exec`. It links no hub code.
//
// The program replaces this process, and is not its child. So signals, the
// terminal and the exit status are the program's own, and no parent stays
// behind with the values in its memory.
package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/envfile"
	"postern/internal/secret"
)

// The exit statuses that a shell gives for the same faults.
const (
	cannotStart cli.Code = 126
	notFound    cli.Code = 127
)

// Program is a command that has been found, and not yet started.
type Program struct {
	path string
	argv []string
}

// Split divides a command line at "--", into Postern's arguments and the program's.
func Split(command *cobra.Command, args []string) (own, argv []string, err error) {
	dash := command.ArgsLenAtDash()
	if dash < 1 || dash == len(args) {
		return nil, nil, cli.Misuse("usage: %s", command.UseLine())
	}
	return args[:dash], args[dash:], nil
}

// Find looks argv[0] up in the caller's own PATH, which no secret can change.
// Call it before reading any value, so that a mistyped command reads none.
func Find(argv []string) (Program, error) {
	path, err := exec.LookPath(argv[0])
	switch {
	case err == nil, errors.Is(err, exec.ErrDot): // a shell follows a relative PATH too, such as node_modules/.bin
		return Program{path, argv}, nil
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return Program{}, cli.Exit(notFound, fmt.Errorf("%s: command not found", argv[0]))
	}
	return Program{}, cli.Exit(cannotStart, fmt.Errorf("cannot start %s: it is not an executable file", argv[0]))
}

// Exec replaces this process with the program, and returns only if it cannot.
// Values are by key, and replace inherited variables. Allowed is the keys of [AllowFlag].
func (p Program) Exec(values secret.Set, allowed []string) error {
	variables, err := environment(os.Environ(), values, allowed)
	if err != nil {
		return err
	}
	err = syscall.Exec(p.path, p.argv, variables)
	switch {
	case errors.Is(err, syscall.E2BIG):
		err = tooLarge(values)
	case errors.Is(err, syscall.ENOEXEC):
		err = errors.New("it is not a program for this machine, nor a script with a #! line")
	case errors.Is(err, syscall.ENOENT):
		err = errors.New("its interpreter does not exist: check its #! line")
	}
	return cli.Exit(cannotStart, fmt.Errorf("cannot start %s: %w", p.argv[0], err))
}

func environment(inherited []string, values secret.Set, allowed []string) ([]string, error) {
	// Programs disagree on which of two equal keys counts, so only one is passed.
	variables := slices.DeleteFunc(inherited, func(variable string) bool {
		key, _, _ := strings.Cut(variable, "=")
		_, replaced := values[key]
		return replaced
	})
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key].Expose()
		if err := envfile.CheckKey(key); err != nil {
			return nil, err
		}
		if bytes.IndexByte(value, 0) >= 0 {
			return nil, fmt.Errorf("%s has a NUL byte, which no variable can hold: give it to the program as a file", key)
		}
		if choosesCode(key, value) && !slices.Contains(allowed, key) {
			return nil, fmt.Errorf("%s decides what code a program runs, so whoever can set that secret could act as you: "+
				"if you trust them, add --allow %s", key, key)
		}
		variables = append(variables, key+"="+string(value))
	}
	return variables, nil
}

// tooLarge explains the kernel's refusal. Only the kernel knows the limits, which vary with the system and the stack.
func tooLarge(values secret.Set) error {
	largest, total := "", 0
	for _, key := range slices.Sorted(maps.Keys(values)) {
		total += len(key) + values[key].Len()
		if largest == "" || values[key].Len() > values[largest].Len() {
			largest = key
		}
	}
	return fmt.Errorf("the values are too large for an environment: they take %d bytes, and the largest is %s with %d "+
		"(Linux usually allows 128 KiB for one variable, and 2 MiB for all)", total, largest, values[largest].Len())
}
