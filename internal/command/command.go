// Package command runs the machine's own tools, such as systemctl and nft.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// ErrMissing is a tool that is not installed.
var ErrMissing = errors.New("is not installed")

// Output runs a tool on input, and returns its stdout. An error holds its stderr.
func Output(ctx context.Context, input []byte, tool string, args ...string) ([]byte, error) {
	path, err := exec.LookPath(tool)
	if err != nil {
		if path, err = exec.LookPath("/usr/sbin/" + tool); err != nil { // `su` leaves it out of PATH
			return nil, fmt.Errorf("%s %w", tool, ErrMissing)
		}
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, path, args...)
	command.Stdin, command.Stderr = bytes.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", tool, strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return output, err
}
