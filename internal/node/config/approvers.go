package config

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"

	"postern/internal/wire"
)

func (c *Node) parseApprovers() error {
	if len(c.Approvers) > wire.MaxApprovers {
		return fmt.Errorf("a node can have at most %d approvers", wire.MaxApprovers)
	}
	for i, line := range c.Approvers {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			return fmt.Errorf(`approver %d is not an SSH public key, such as the line in id_ed25519.pub`, i+1)
		}
		c.ApproverKeys = append(c.ApproverKeys, key)
	}
	// With approvers, every target needs approval, unless some in the main file set require_approval = true.
	// Those in drop-ins do not count: a drop-in must not remove the need for approval from other files' targets.
	someGuarded := slices.ContainsFunc(c.Targets, func(t Target) bool {
		return t.File == c.Path && t.RequireApproval != nil && *t.RequireApproval
	})
	c.RequireApproval = cmp.Or(c.RequireApproval, new(len(c.Approvers) > 0 && !someGuarded))
	return nil
}

// ApproverFingerprints returns the approvers in the form that the hub is told.
func (c *Node) ApproverFingerprints() (fingerprints []string) {
	for _, key := range c.ApproverKeys {
		fingerprints = append(fingerprints, ssh.FingerprintSHA256(key))
	}
	return fingerprints
}
