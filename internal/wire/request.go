package wire

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// Route is a signed operation: who may send it, and where.
type Route struct {
	Domain, Path string
	MaxBody      int64
}

// The signed routes of one hub. Every method is POST.
var (
	BeatRoute = Route{"envv-node-v1", "/hub/v1/beat", MaxBeat}
	PollRoute = Route{"envv-hub-v1", "/node/v1/poll", 0}
	ActRoute  = Route{"envv-hub-v1", "/node/v1/act", MaxBody}
)

// FormerHeader marks a poll of a node's earlier address. The node must not count it as contact with the hub.
const FormerHeader = "Postern-Former"

// Matches reports whether r asks for exactly this route.
func (route Route) Matches(r *http.Request) bool {
	return r.Method == http.MethodPost && r.RequestURI == route.Path
}

// Claim is a request's signature and what it covers. It travels in headers, so
// it is verified before a byte of the body is read. Until Verify has passed,
// nothing in it can be believed.
type Claim struct {
	Node      NodeID
	Time      Millis
	Digest    Digest
	Signature [ed25519.SignatureSize]byte
}

// Sign signs body for one node, route and time.
func Sign(key SigningKey, route Route, node NodeID, at Millis, body []byte) Claim {
	c := Claim{Node: node, Time: at, Digest: sha256.Sum256(body)}
	copy(c.Signature[:], key.sign(c.input(route)))
	return c
}

func (c Claim) input(route Route) []byte {
	return Frame([]byte(route.Domain), []byte(c.Node), []byte(http.MethodPost), []byte(route.Path),
		Integer(c.Time), c.Digest[:])
}

// SetHeaders writes c into a request's or a response's headers.
func (c Claim) SetHeaders(h http.Header) {
	h.Set("Postern-Node", string(c.Node))
	h.Set("Postern-Time", strconv.FormatInt(int64(c.Time), 10))
	h.Set("Postern-Digest", c.Digest.String())
	h.Set("Postern-Signature", hex.EncodeToString(c.Signature[:]))
}

// ParseClaim undoes SetHeaders.
func ParseClaim(h http.Header) (Claim, error) {
	at, timeErr := strconv.ParseUint(h.Get("Postern-Time"), 10, 62)
	c := Claim{Node: NodeID(h.Get("Postern-Node")), Time: Millis(at)}
	digestErr := decodeHex(c.Digest[:], []byte(h.Get("Postern-Digest")))
	signatureErr := decodeHex(c.Signature[:], []byte(h.Get("Postern-Signature")))
	if timeErr != nil || digestErr != nil || signatureErr != nil {
		return Claim{}, errors.New("the signature headers are missing or malformed")
	}
	return c, nil
}

// ErrSignature is a signature by another key, or over something else.
var ErrSignature = errors.New("the signature does not verify")

// SkewError is a valid signature whose time is too far from now. Its value is how far the sender's clock is ahead.
type SkewError time.Duration

func (e SkewError) Error() string {
	return "its clock is " + DescribeSkew(time.Duration(e))
}

// DescribeSkew describes a clock's offset, such as "2m0s ahead".
func DescribeSkew(ahead time.Duration) string {
	if ahead < 0 {
		return ahead.Abs().Round(time.Second).String() + " behind"
	}
	return ahead.Round(time.Second).String() + " ahead"
}

// Verify checks that key signed c for this node and route, at about now. The
// caller then reads the body with ReadBody, and advances its ReplayMark.
func (c Claim) Verify(key VerifyKey, route Route, node NodeID, now time.Time) error {
	if c.Node != node || !key.verify(c.input(route), c.Signature[:]) {
		return ErrSignature
	}
	if ahead := c.Time.Time().Sub(now); ahead.Abs() > MaxSkew {
		return SkewError(ahead)
	}
	return nil
}

// ReadBody reads a body of the given length, and checks that it is the one that c signs.
func (c Claim) ReadBody(route Route, body io.Reader, length int64) ([]byte, error) {
	content, err := ReadBounded(body, length, route.MaxBody)
	if err != nil {
		return nil, err
	}
	if sha256.Sum256(content) != c.Digest {
		return nil, errors.New("the body is not the one that was signed")
	}
	return content, nil
}

// ReadBounded reads a body that must state its length, and refuses a long one unread.
func ReadBounded(body io.Reader, length, limit int64) ([]byte, error) {
	if length < 0 {
		return nil, errors.New("the body does not state its length")
	}
	if length > limit {
		return nil, fmt.Errorf("the body has %d bytes, and the limit is %d", length, limit)
	}
	content := make([]byte, length)
	if _, err := io.ReadFull(body, content); err != nil {
		return nil, fmt.Errorf("read the body: %w", err)
	}
	return content, nil
}
