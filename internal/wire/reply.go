package wire

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"postern/internal/fastjson"
)

// Reply is the hub's answer to one beat.
type Reply struct {
	Run         string       `json:"run"`
	Pushes      []Push       `json:"pushes,omitempty"`
	Notes       []Note       `json:"notes,omitempty"`
	Withdrawals []Withdrawal `json:"withdrawals,omitempty"`
	Attempts    []Attempt    `json:"attempts,omitempty"`
	Retry       Retry        `json:"retry,omitzero"`
	Pull        Pull         `json:"pull,omitzero"`
	Receipt     Receipt      `json:"receipt,omitzero"`
	Renewal     Renewal      `json:"renewal,omitzero"`
	// Hubs is in each reply to a node that has, or has had, several hubs.
	Hubs *Hubs `json:"hubs,omitempty"`
	// More says that pushes did not fit. The node applies none until it has all.
	More bool `json:"more,omitempty"`
}

// Push is one target's values, sealed to the node.
type Push struct {
	ID       string `json:"id"`
	Target   string `json:"target"`
	Stamp    Stamp  `json:"stamp"`
	Expiry   Millis `json:"expiry"`
	Envelope []byte `json:"envelope"`
}

// Note tells a node why a target gets no push. The node reports the stamp as
// offered, so a note is sent once.
type Note struct {
	Target string `json:"target"`
	Stamp  Stamp  `json:"stamp"`
	// State is Blocked, Held or Denied.
	State  TargetState `json:"state"`
	Reason string      `json:"reason"`
	// Retract says that the target's values were taken back, and that it had no earlier values.
	Retract bool `json:"retract,omitempty"`
	// Envelope, if there is one, has digests of the values that are held, and asks for a Comparison.
	Envelope []byte `json:"envelope,omitempty"`
}

// Retry asks for these failed or drifted targets to be applied now.
type Retry struct {
	ID      string   `json:"id"`
	Targets []string `json:"targets,omitempty"`
}

// An answer is what the hub sends in either mode: a frame that starts with one
// of these domains.
const (
	replyDomain  = "envv-reply-v1"
	revokeDomain = "envv-revoke-v1"
)

func replyInput(node NodeID, beat Millis, reply []byte) []byte {
	digest := sha256.Sum256(reply)
	return Frame([]byte(replyDomain), []byte(node), Integer(beat), digest[:])
}

func revokeInput(node NodeID, key VerifyKey) []byte {
	return Frame([]byte(revokeDomain), []byte(node), key[:])
}

// SignReply makes the answer that carries an encoded Reply.
func SignReply(approval SigningKey, node NodeID, beat Millis, reply []byte) []byte {
	return Frame([]byte(replyDomain), approval.sign(replyInput(node, beat, reply)), Integer(beat), reply)
}

// SignRevocation makes the answer that tells a node to delete its identity.
func SignRevocation(approval SigningKey, node NodeID, key VerifyKey) []byte {
	return Frame([]byte(revokeDomain), approval.sign(revokeInput(node, key)))
}

// ApprovalDomain is the domain of approvals.
const ApprovalDomain = "envv-approval-v1"

// SignApproval signs an approval's statement.
func SignApproval(approval SigningKey, statement []byte) []byte {
	return approval.sign(Frame([]byte(ApprovalDomain), statement))
}

// VerifyApproval undoes SignApproval.
func VerifyApproval(approval VerifyKey, statement, signature []byte) bool {
	return approval.verify(Frame([]byte(ApprovalDomain), statement), signature)
}

// Answer is a verified revocation, or a verified reply to the beat sent at Beat.
type Answer struct {
	Revoked bool
	Beat    Millis
	Reply   Reply
}

// OpenAnswer verifies an answer for the node that has this id and key. Whether
// the node sent that beat is for the caller to check.
func OpenAnswer(body []byte, approval VerifyKey, node NodeID, key VerifyKey) (*Answer, error) {
	body, approval = followHandovers(body, approval)
	f, err := Unframe(body)
	switch {
	case err != nil:
		return nil, err
	case len(f) == 2 && string(f[0]) == revokeDomain:
		if !approval.verify(revokeInput(node, key), f[1]) {
			return nil, ErrSignature
		}
		return &Answer{Revoked: true}, nil
	case len(f) == 4 && string(f[0]) == replyDomain && len(f[2]) == 8:
		answer := &Answer{Beat: Millis(Number(f[2]))}
		if !approval.verify(replyInput(node, answer.Beat, f[3]), f[1]) {
			return nil, ErrSignature
		}
		if err := fastjson.Unmarshal(f[3], &answer.Reply); err != nil {
			return nil, fmt.Errorf("malformed reply: %w", err)
		}
		return answer, nil
	}
	return nil, errors.New("the answer is neither a reply nor a revocation")
}
