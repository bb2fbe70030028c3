package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"postern/internal/api"
	"postern/internal/approval"
	"postern/internal/cli"
)

// signStatement signs with the key in keyFile, or else with one in ssh-agent that is an approver of all the pushes.
func signStatement(ctx context.Context, keyFile string, pushes []api.Held, statement []byte) ([]byte, error) {
	if keyFile == "" {
		signer, err := fromAgent(func(fingerprint string) bool {
			refuses := func(push api.Held) bool { return !slices.Contains(push.Approvers, fingerprint) }
			return !slices.ContainsFunc(pushes, refuses)
		})
		if err != nil {
			return nil, err
		}
		return approval.SignSSH(signer, statement)
	}
	content, err := os.ReadFile(keyFile)
	if err != nil {
		return nil, err
	}
	defer clear(content)
	if isSecurityKey(content) {
		return signWithSecurityKey(ctx, keyFile, statement)
	}
	signer, err := fromFile(keyFile, content)
	if err != nil {
		return nil, err
	}
	return approval.SignSSH(signer, statement)
}

func fromFile(keyFile string, content []byte) (ssh.Signer, error) {
	if public, _, _, _, err := ssh.ParseAuthorizedKey(content); err == nil {
		return fromAgent(func(fingerprint string) bool { return fingerprint == ssh.FingerprintSHA256(public) })
	}
	signer, err := ssh.ParsePrivateKey(content)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		passphrase, readErr := cli.ReadLine("-", "Passphrase for "+keyFile)
		defer passphrase.Clear()
		if readErr != nil {
			return nil, readErr
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(content, passphrase.Expose())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyFile, err)
	}
	return signer, nil
}

func fromAgent(wanted func(fingerprint string) bool) (ssh.Signer, error) {
	conn, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil, errors.New("only one of the node's approvers can release this: give --key, or start ssh-agent")
	}
	signers, err := agent.NewClient(conn).Signers()
	if err != nil {
		return nil, err
	}
	for _, signer := range signers {
		if wanted(ssh.FingerprintSHA256(signer.PublicKey())) {
			return signer, nil
		}
	}
	return nil, errors.New("ssh-agent has no key that these nodes list among their approvers: add it, or give --key")
}
