package config

import (
	"errors"
	"fmt"
	"slices"

	"postern/internal/names"
	"postern/internal/node/probe"
	"postern/internal/node/rotate"
	"postern/internal/tomlfile"
)

// compileRotations checks allow_rotations and each [[rotation]], and sets MayRotate.
func (c *Node) compileRotations(file *tomlfile.File) error {
	servers, err := probe.ParseAllowlistOf("allow_rotations", c.AllowRotations)
	c.MayRotate = rotate.Permission{Servers: servers, Checks: c.Allowed, Commands: c.Rotations}
	problems := []error{file.At(err, "allow_rotations")}
	for i, r := range c.Rotations {
		if key, err := checkRotation(r, c.Rotations[:i]); err != nil {
			err = fmt.Errorf("rotation %q: %s: %w", r.Name, key, err)
			problems = append(problems, file.At(err, "rotation", i, key))
		}
	}
	return errors.Join(problems...)
}

func checkRotation(r rotate.Commands, earlier []rotate.Commands) (key string, err error) {
	if err := names.CheckShort(r.Name); err != nil {
		return "name", err
	}
	if slices.ContainsFunc(earlier, func(other rotate.Commands) bool { return other.Name == r.Name }) {
		return "name", errors.New("an earlier rotation has this name")
	}
	// Both are required, so a nil one counts as empty.
	if err := checkCommand(append([]string{}, r.Add...), false); err != nil {
		return "add", err
	}
	return "retire", checkCommand(append([]string{}, r.Retire...), false)
}
