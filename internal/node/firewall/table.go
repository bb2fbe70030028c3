package firewall

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"postern/internal/command"
)

// Table is an nftables table of the inet family that is Postern's alone.
type Table string

// The tables.
const (
	PortTable Table = "postern"
	VPSTable  Table = "postern-vps"
)

// remove returns nft commands that delete the table. They succeed even if it does not exist.
func (t Table) remove() string { return fmt.Sprintf("table inet %s\ndelete table inet %[1]s\n", t) }

// define returns nft commands that replace the table atomically. nft rewords rules when it
// lists them, so Check compares a digest, which is in the last rule's comment.
func (t Table) define(policy string, rules []string) string {
	const layout = `table inet %s {
%s	chain input {
		type filter hook input priority filter - 5; policy %s;
		%s comment "rules %s"
	}
}
`
	body := strings.Join(rules, "\n\t\t")
	return t.remove() + fmt.Sprintf(layout, t, declareSets(body), policy, body, digest(body))
}

func digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// Load loads a definition of the table. An empty one removes it.
func (t Table) Load(ctx context.Context, definition string) error {
	if definition != "" {
		_, err := command.Output(ctx, []byte(definition), "nft", "-f", "-")
		return err
	}
	// If there is no table, succeed even when nftables is not installed.
	if _, err := t.list(ctx); err != nil {
		return nil
	}
	_, err := command.Output(ctx, []byte(t.remove()), "nft", "-f", "-")
	return err
}

func (t Table) list(ctx context.Context) ([]byte, error) {
	return command.Output(ctx, nil, "nft", "list", "table", "inet", string(t))
}

// Check says how the loaded table differs from definition.
func (t Table) Check(ctx context.Context, definition string) error {
	loaded, err := t.list(ctx)
	if errors.Is(err, command.ErrMissing) {
		return err
	}
	if err != nil {
		return fmt.Errorf("the nftables table %q is not loaded", t)
	}
	if comment(string(loaded)) != comment(definition) {
		return fmt.Errorf("the nftables table %q has other rules than the config calls for", t)
	}
	return nil
}

func comment(table string) string {
	_, rest, _ := strings.Cut(table, "comment ")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}
