package wire_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"golang.org/x/crypto/ssh"

	"postern/internal/approval"
	"postern/internal/secret"
	"postern/internal/wire"
)

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

func noError(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// readVectors returns one section of a file in testdata. docs/protocol.md says how the files were made.
func readVectors[Section any](t *testing.T, file, name string) (section Section) {
	t.Helper()
	var sections map[string]json.RawMessage
	data, err := os.ReadFile("testdata/" + file)
	noError(t, err, json.Unmarshal(data, &sections))
	noError(t, json.Unmarshal(sections[name], &section))
	if reflect.ValueOf(section).Len() == 0 {
		t.Fatalf("%s has no %s", file, name)
	}
	return section
}

// identityVectors returns a section, and the keys by the names that it uses for them.
func identityVectors[Vector any](t *testing.T, name string) ([]Vector, map[string]wire.SigningKey) {
	t.Helper()
	const file = "identity-vectors.json"
	type keyPair struct {
		Seed   hexBytes       `json:"seed_hex"`
		Public wire.VerifyKey `json:"public_hex"`
	}
	keys := map[string]wire.SigningKey{}
	for name, pair := range readVectors[map[string]keyPair](t, file, "keys") {
		key, err := wire.SigningKeyFromSeed(pair.Seed)
		noError(t, err)
		same(t, "the public key of "+name, key.Public(), pair.Public)
		keys[name] = key
	}
	return readVectors[[]Vector](t, file, name), keys
}

func same[Value any](t *testing.T, what string, got, want Value) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is\n%v, not\n%v", what, got, want)
	}
}

func TestIDVectors(t *testing.T) {
	vectors, keys := identityVectors[struct {
		Key string
		ID  wire.NodeID
	}](t, "ids")
	for _, v := range vectors {
		same(t, "the id of "+v.Key, wire.IDOf(keys[v.Key].Public()), v.ID)
	}
}

func TestTokenVectors(t *testing.T) {
	vectors, keys := identityVectors[struct {
		URL, Transport, Approval, Invite, Token string

		Others      []string    `json:"other_urls"`
		Certificate wire.Digest `json:"certificate_hex"`
	}](t, "tokens")
	for _, v := range vectors {
		pins := wire.HubPins{
			URL: v.URL, Certificate: v.Certificate, Transport: keys[v.Transport].Public(), Approval: keys[v.Approval].Public(),
		}
		token := wire.Token{Hub: pins, Key: keys[v.Invite], Others: v.Others}
		same(t, "a token's text", token.Encode(), v.Token)
		parsed, err := wire.ParseToken(v.Token)
		noError(t, err)
		same(t, "a parsed token", parsed, token)
	}
}

func TestEnrolmentVectors(t *testing.T) {
	vectors, keys := identityVectors[struct {
		Invite, Node, Approval string

		RequestJSON string   `json:"request_json"`
		Request     hexBytes `json:"request_hex"`
		Printed     string   `json:"printed_request"`
		AnswerJSON  string   `json:"answer_json"`
		Answer      hexBytes `json:"answer_hex"`
	}](t, "enrolments")
	for _, v := range vectors {
		enrollment, requestErr := wire.OpenEnrollment(v.Request)
		enrolled, answerErr := wire.OpenEnrolled(v.Answer, keys[v.Approval].Public(), v.Request)
		noError(t, requestErr, answerErr)
		same(t, "the request", enrollment, decodeStrictly[wire.Enrollment](t, v.RequestJSON))
		same(t, "the answer", enrolled, decodeStrictly[wire.Enrolled](t, v.AnswerJSON))

		request, requestErr := enrollment.Sign(keys[v.Invite], keys[v.Node])
		answer, answerErr := enrolled.Sign(keys[v.Approval], request)
		noError(t, requestErr, answerErr)
		same(t, "the signed request", request, v.Request)
		same(t, "the signed answer", answer, v.Answer)
		same(t, "the printed request", wire.EncodeRequest(request), v.Printed)
	}
}

func TestMembershipVectors(t *testing.T) {
	vectors, keys := identityVectors[struct {
		Node, Approval, Word string

		Question hexBytes `json:"question_hex"`
		Answer   hexBytes `json:"answer_hex"`
	}](t, "memberships")
	for _, v := range vectors {
		hub, node := keys[v.Approval], keys[v.Node].Public()
		id, key, questionErr := wire.OpenMembership(v.Question, hub.Public())
		isMember, answerErr := wire.OpenMember(v.Answer, hub.Public(), v.Question)
		noError(t, questionErr, answerErr)
		same(t, "who asks", []any{id, key}, []any{wire.IDOf(node), node})
		same(t, "the word "+v.Word, isMember, v.Word == "yes")
		same(t, "the answer", wire.AnswerMembership(hub, v.Question, isMember), v.Answer)
	}
}

func TestRevocationAndHandoverVectors(t *testing.T) {
	vectors, keys := identityVectors[struct {
		About, Kind, Signer, Node, Pinned string

		SignedFor string      `json:"signed_for"`
		BeatTime  wire.Millis `json:"beat_time_ms"`
		Reply     string      `json:"reply_json"`
		Answer    hexBytes    `json:"answer_hex"`
		Handovers []struct{ From, To string }
		Refused   bool
	}](t, "answers")
	for _, v := range vectors {
		to := keys[v.SignedFor].Public()
		signed, want := wire.SignRevocation(keys[v.Signer], wire.IDOf(to), to), &wire.Answer{Revoked: true}
		if v.Kind == "reply" {
			signed = wire.SignReply(keys[v.Signer], wire.IDOf(to), v.BeatTime, []byte(v.Reply))
			want = &wire.Answer{Beat: v.BeatTime, Reply: decodeStrictly[wire.Reply](t, v.Reply)}
		}
		var chain []wire.Handover
		for _, link := range v.Handovers {
			chain = append(chain, wire.HandOver(keys[link.From], keys[link.To].Public()))
		}
		if chain != nil {
			signed = wire.WithHandovers(chain, signed)
		}
		same(t, v.About, signed, v.Answer)

		var wantErr error
		if v.Refused {
			want, wantErr = nil, wire.ErrSignature
		}
		node := keys[v.Node].Public()
		opened, err := wire.OpenAnswer(v.Answer, keys[v.Pinned].Public(), wire.IDOf(node), node)
		same(t, v.About+", opened,", []any{opened, err}, []any{want, wantErr})
	}
}

func TestApprovalVectors(t *testing.T) {
	vectors, keys := identityVectors[struct {
		About, Node, Target, Approval string

		NodeName  string      `json:"node_name"`
		Digest    wire.Digest `json:"values_hex"`
		Leaf      wire.Digest `json:"leaf_hex"`
		Expiry    wire.Millis `json:"expiry_ms"`
		Statement string      `json:"signed_statement"`
		Proof     hexBytes    `json:"proof_hex"`
		Values    map[string]string
		Approvers []string
		Refused   bool
	}](t, "approvals")
	for _, v := range vectors {
		values := secret.Set{}
		for name, value := range v.Values {
			values[name] = secret.New([]byte(value))
		}
		var approvers []ssh.PublicKey
		for _, line := range v.Approvers {
			key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
			noError(t, err)
			approvers = append(approvers, key)
		}
		subject := approval.Subject{
			Node: wire.IDOf(keys[v.Node].Public()), NodeName: v.NodeName, Target: v.Target, Values: approval.DigestValues(values),
		}
		ticket, err := approval.ReadProof(secret.New(v.Proof), subject)
		noError(t, err)
		same(t, v.About, []any{subject.Values, ticket.Leaf, ticket.Expiry}, []any{v.Digest, v.Leaf, v.Expiry})
		if err := ticket.Verify(keys[v.Approval].Public(), approvers); (err != nil) != v.Refused {
			t.Errorf("%s: it gives %v", v.About, err)
		}
		if approvers == nil && !bytes.Contains(v.Proof, wire.SignApproval(keys[v.Approval], []byte(v.Statement))) {
			t.Errorf("%s: the proof has another signature than the hub makes", v.About)
		}
	}
}
