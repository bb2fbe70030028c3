//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
	"postern/internal/secret"
)

func (h *hubClient) edit() *cobra.Command {
	command := &cobra.Command{
		Use:               "edit NAME",
		Short:             "Edit a secret in $VISUAL or $EDITOR, in memory only",
		Example:           "  postern edit site/config.yaml --wait",
		Args:              cli.Args(1, 1),
		ValidArgsFunction: h.completeSecrets,
	}
	s := h.newStorer(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		name := args[0]
		if err := names.CheckSecret(name); err != nil {
			return err
		}
		listing, err := api.List.Do(command.Context(), h.api(), name)
		if err != nil {
			return err
		}
		var before api.Plain
		s.request.IfVersion = map[string]uint64{name: 0}
		if i := slices.IndexFunc(listing, func(v api.Listed) bool { return v.Name == name }); i >= 0 {
			if origin := listing[i].Origin; origin.IsDerived() {
				return fmt.Errorf("%s is derived from %s: edit that, "+
					"or give it another template with `postern set --template`", name, names.Summarise(origin.Sources))
			}
			s.request.IfVersion[name] = listing[i].Number
			before, err = api.Get.Do(command.Context(), h.api(), api.Ref{Name: name, Version: listing[i].Number})
			if err != nil {
				return err
			}
		} else if len(listing) > 0 {
			return fmt.Errorf("%s is a folder: name a secret in it, such as %s", name, listing[0].Name)
		}
		defer before.Clear()
		return s.storeEdited(command, name, before.Value)
	}
	return command
}

// storeEdited has the operator edit a value, and stores the result. If that
// fails, someone at a terminal can go back to their edit.
func (s *storer) storeEdited(command *cobra.Command, name string, draft secret.Value) (err error) {
	oneLine := !bytes.Contains(draft.Expose(), []byte("\n"))
	for {
		draft, err = editInMemory(names.Key(name), draft)
		defer draft.Clear()
		if err != nil {
			return err
		}
		value := secret.New(bytes.Clone(draft.Expose())) // store clears it
		// Editors add a final line ending, which would break a password.
		if oneLine {
			value = cli.TrimLine(value)
		}
		err = s.store(command, secret.Set{name: value})
		if err == nil || cli.CodeOf(err) == cli.Undelivered || !cli.IsTerminal(os.Stdin) {
			return err
		}
		if !cli.Confirm(cli.Text(err.Error()) + "\nEdit it again?") {
			return err
		}
	}
}

// memoryDir makes a private directory that is on no disk.
func memoryDir() (string, error) {
	for _, parent := range []string{os.Getenv("XDG_RUNTIME_DIR"), "/dev/shm"} {
		var fs unix.Statfs_t
		if unix.Statfs(parent, &fs) == nil && fs.Type == unix.TMPFS_MAGIC && unix.Access(parent, unix.W_OK) == nil {
			return os.MkdirTemp(parent, "postern-edit")
		}
	}
	return "", errors.New("neither $XDG_RUNTIME_DIR nor /dev/shm is a tmpfs, so an edit would put the value on disk")
}

// editInMemory returns content as the editor leaves it, in a file that lasts only that long.
func editInMemory(fileName string, content secret.Value) (secret.Value, error) {
	// These signals are meant for the editor. This process catches them, so that it lives to remove the file.
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM)
	defer signal.Stop(caught)
	dir, err := memoryDir()
	if err != nil {
		return secret.Value{}, err
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, fileName)
	if err := os.WriteFile(path, content.Expose(), 0o600); err != nil {
		return secret.Value{}, err
	}
	if err := runEditor(path); err != nil {
		return secret.Value{}, fmt.Errorf("the editor failed, so nothing was stored: %w", err)
	}
	return cli.ReadFile(path)
}

func runEditor(path string) error {
	commandLine := cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")))
	for _, usual := range []string{"editor", "vi", "nano"} { // the first is Debian's link to the chosen one
		if _, err := exec.LookPath(usual); commandLine == "" && err == nil {
			commandLine = usual
		}
	}
	if commandLine == "" {
		return errors.New("no editor was found: set $EDITOR")
	}
	program, _ := exec.LookPath(strings.Fields(commandLine)[0]) // the shell says so if there is none
	if real, _ := filepath.EvalSymlinks(program); strings.Contains(filepath.Base(real), "vim") {
		// Vim would keep registers, swap, undo and backup files in the home directory.
		commandLine += ` -n -i NONE -c 'set noundofile nobackup nowritebackup'`
	}
	command := exec.Command("sh", "-c", commandLine+` "$1"`, "sh", path)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run()
}
