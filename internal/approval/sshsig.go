package approval

import (
	"crypto/rand"
	"crypto/sha512"
	"encoding/pem"
	"errors"

	"golang.org/x/crypto/ssh"
)

// These follow OpenSSH's PROTOCOL.sshsig.
const (
	sshMagic = "SSHSIG"
	sshArmor = "SSH SIGNATURE"
	sshHash  = "sha512"
)

type sshSignature struct {
	Magic                     [6]byte
	Version                   uint32
	PublicKey                 []byte
	Namespace, Reserved, Hash string
	Signature                 []byte
}

func sshInput(statement []byte) []byte {
	digest := sha512.Sum512(statement)
	return append([]byte(sshMagic), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Digest                    []byte
	}{Domain, "", sshHash, digest[:]})...)
}

// SignSSH returns what `ssh-keygen -Y sign -n envv-approval-v1` would write.
func SignSSH(signer ssh.Signer, statement []byte) ([]byte, error) {
	var signature *ssh.Signature
	var err error
	if rsa, ok := signer.(ssh.AlgorithmSigner); ok && signer.PublicKey().Type() == ssh.KeyAlgoRSA {
		signature, err = rsa.SignWithAlgorithm(rand.Reader, sshInput(statement), ssh.KeyAlgoRSASHA512)
	} else {
		signature, err = signer.Sign(rand.Reader, sshInput(statement))
	}
	if err != nil {
		return nil, err
	}
	blob := ssh.Marshal(sshSignature{
		Magic: [6]byte([]byte(sshMagic)), Version: 1, PublicKey: signer.PublicKey().Marshal(),
		Namespace: Domain, Hash: sshHash, Signature: ssh.Marshal(signature),
	})
	return pem.EncodeToMemory(&pem.Block{Type: sshArmor, Bytes: blob}), nil
}

// VerifySSH undoes SignSSH, and returns whose signature it is.
func VerifySSH(statement, armored []byte) (ssh.PublicKey, error) {
	var outer sshSignature
	var signature ssh.Signature
	block, _ := pem.Decode(armored)
	if block == nil || ssh.Unmarshal(block.Bytes, &outer) != nil || ssh.Unmarshal(outer.Signature, &signature) != nil ||
		string(outer.Magic[:]) != sshMagic || outer.Version != 1 || signature.Format == ssh.KeyAlgoRSA {
		return nil, errors.New("not an SSH signature, or one by SHA-1")
	}
	key, err := ssh.ParsePublicKey(outer.PublicKey)
	if err != nil {
		return nil, err
	}
	return key, key.Verify(sshInput(statement), &signature)
}
