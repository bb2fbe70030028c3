package wire

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"strings"
)

const (
	// EnrollPath is where a new machine asks to become a node.
	EnrollPath = "/hub/v1/enroll"
	// MaxEnrollment is the most bytes in an enrolment or its answer.
	MaxEnrollment = 4 << 10
	// HubTokenPrefix begins a token for a hub, which a node must know from its own.
	HubTokenPrefix = "postern-hub-1."

	requestPrefix  = "postern-request1_"
	tokenPrefix    = "postern1_"
	enrollDomain   = "postern-enroll-v1"
	enrolledDomain = "postern-enrolled-v1"
)

// HubPins is the address and the keys by which a node recognises its hub.
type HubPins struct {
	URL         string    `json:"url"`
	Certificate Digest    `json:"certificate"`
	Transport   VerifyKey `json:"transport_key"`
	Approval    VerifyKey `json:"approval_key"`
}

// Token is an invite. Its secret is a signing key that is never sent, so
// someone who poses as the hub with a stolen TLS key cannot spend the invite
// on keys of their own.
type Token struct {
	Hub HubPins
	Key SigningKey
	// Others are the addresses of the other hubs, which also accept the token.
	Others []string
}

// InviteID is the hash under which the hub stores the invite with this key.
func InviteID(key VerifyKey) Digest {
	return sha256.Sum256(Frame([]byte("postern-invite-v1"), key[:]))
}

// Encode returns the token as one word.
func (t Token) Encode() string {
	fields := [][]byte{[]byte(t.Hub.URL), t.Hub.Certificate[:], t.Hub.Transport[:], t.Hub.Approval[:], t.Key.Seed()}
	for _, other := range t.Others {
		fields = append(fields, []byte(other))
	}
	return encodeWord(tokenPrefix, Frame(fields...))
}

// ParseToken undoes Encode.
func ParseToken(text string) (Token, error) {
	if strings.HasPrefix(strings.TrimSpace(text), HubTokenPrefix) {
		return Token{}, errors.New("that token is for a hub, and goes to `postern hub join`: " +
			"make one for a node with `postern invite`")
	}
	body, err := decodeWord(tokenPrefix, text, "token", "postern invite")
	if err != nil {
		return Token{}, err
	}
	damaged := errors.New("the token is damaged")
	f, err := Unframe(body)
	if err != nil || len(f) < 5 || len(f[1]) != 32 || len(f[2]) != 32 || len(f[3]) != 32 {
		return Token{}, damaged
	}
	url, urlErr := ParseURL(string(f[0]))
	if len(f[0]) == 0 { // a hub that nodes cannot reach
		urlErr = nil
	}
	key, keyErr := SigningKeyFromSeed(f[4])
	var others []string
	for _, other := range f[5:] {
		others = append(others, string(other))
	}
	if urlErr != nil || keyErr != nil || CheckAddresses(others) != nil {
		return Token{}, damaged
	}
	return Token{HubPins{url, Digest(f[1]), VerifyKey(f[2]), VerifyKey(f[3])}, key, others}, nil
}

// NodeKeys are the public halves of a node's identity.
type NodeKeys struct {
	Signing     VerifyKey `json:"signing_key"`
	Sealing     SealKey   `json:"sealing_key"`
	Certificate Digest    `json:"certificate"`
}

// Enrollment is a node's request to join.
type Enrollment struct {
	Invite   VerifyKey `json:"invite"`
	Keys     NodeKeys  `json:"keys"`
	Endpoint string    `json:"endpoint,omitempty"`
	// Host is added to the node's name, if the invite is for several nodes.
	Host string `json:"host,omitempty"`
}

// Sign encodes e, signed by the invite and by the node's own key. The second
// signature keeps an invitee from claiming another node's key, and so its id.
func (e Enrollment) Sign(invite, node SigningKey) ([]byte, error) {
	body, err := json.Marshal(e)
	input := Frame([]byte(enrollDomain), body)
	return Frame(body, invite.sign(input), node.sign(input)), err
}

// EncodeRequest encodes a signed Enrollment as one word, which an operator can paste on the hub.
func EncodeRequest(request []byte) string { return encodeWord(requestPrefix, request) }

// ParseRequest undoes EncodeRequest.
func ParseRequest(text string) ([]byte, error) {
	return decodeWord(requestPrefix, text, "request", "postern-node enroll --print-request")
}

// OpenEnrollment undoes Sign. Whether the invite is open is for the caller to check.
func OpenEnrollment(request []byte) (Enrollment, error) {
	var e Enrollment
	f, err := UnframeExactly(request, 3)
	if err == nil {
		err = json.Unmarshal(f[0], &e)
	}
	if err != nil {
		return e, errors.New("malformed enrolment: " + Printable(err.Error()))
	}
	input := Frame([]byte(enrollDomain), f[0])
	if !e.Invite.verify(input, f[1]) || !e.Keys.Signing.verify(input, f[2]) {
		return e, ErrSignature
	}
	if e.Endpoint != "" {
		e.Endpoint, err = ParseURL(e.Endpoint)
	}
	return e, err
}

// Enrolled is the hub's answer to an Enrollment.
type Enrolled struct {
	Name    string  `json:"name"`
	Sealing SealKey `json:"sealing_key"`
}

// Sign encodes e as the answer to exactly this request.
func (e Enrolled) Sign(approval SigningKey, request []byte) ([]byte, error) {
	body, err := json.Marshal(e)
	return Frame(body, approval.sign(Frame([]byte(enrolledDomain), request, body))), err
}

// OpenEnrolled undoes Sign.
func OpenEnrolled(answer []byte, approval VerifyKey, request []byte) (Enrolled, error) {
	var e Enrolled
	f, err := UnframeExactly(answer, 2)
	if err != nil || !approval.verify(Frame([]byte(enrolledDomain), request, f[0]), f[1]) {
		return e, errors.New("the answer is not signed by the hub that made the token")
	}
	err = json.Unmarshal(f[0], &e)
	return e, err
}
