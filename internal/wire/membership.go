package wire

import (
	"bytes"
	"crypto/rand"
	"errors"
)

// MembershipPath is where an enrolled machine asks whether the hub still has it.
// A random number ties the answer to the question, so a wrong clock cannot mislead.
const MembershipPath = "/hub/v1/membership"

const (
	membershipDomain = "postern-membership-v1"
	memberDomain     = "postern-member-v1"
)

// AskMembership signs the question. hub is the hub's approval key.
func AskMembership(id NodeID, node SigningKey, hub VerifyKey) []byte {
	key, nonce := node.Public(), []byte(rand.Text())
	return Frame([]byte(id), key[:], nonce, node.sign(Frame([]byte(membershipDomain), hub[:], []byte(id), nonce)))
}

// OpenMembership verifies a question, and returns its sender. The caller must check that the key is that node's.
func OpenMembership(question []byte, hub VerifyKey) (NodeID, VerifyKey, error) {
	f, err := UnframeExactly(question, 4)
	if err != nil || len(f[1]) != len(VerifyKey{}) {
		return "", VerifyKey{}, errors.New("a question about membership is malformed")
	}
	key := VerifyKey(f[1])
	if !key.verify(Frame([]byte(membershipDomain), hub[:], f[0], f[2]), f[3]) {
		return "", key, ErrSignature
	}
	return NodeID(f[0]), key, nil
}

// AnswerMembership signs the answer to exactly this question.
func AnswerMembership(approval SigningKey, question []byte, isMember bool) []byte {
	word := []byte("no")
	if isMember {
		word = []byte("yes")
	}
	return Frame(word, approval.sign(Frame([]byte(memberDomain), question, word)))
}

// OpenMember undoes AnswerMembership.
func OpenMember(answer []byte, approval VerifyKey, question []byte) (isMember bool, err error) {
	f, err := UnframeExactly(answer, 2)
	if err != nil || !approval.verify(Frame([]byte(memberDomain), question, f[0]), f[1]) {
		return false, errors.New("the answer is not signed by this node's hub")
	}
	return bytes.Equal(f[0], []byte("yes")), nil
}
