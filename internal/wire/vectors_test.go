package wire

import (
	"encoding/hex"
	"encoding/json"
	"net/http"
	"os"
	"testing"
)

// signedVector is a request or a reply of testdata/vectors.json.
type signedVector struct {
	Domain, Method, Path, Body string
	Node                       NodeID
	Time                       Millis    `json:"time_ms"`
	BeatTime                   Millis    `json:"beat_time_ms"`
	Seed                       Digest    `json:"seed_hex"`
	Public                     VerifyKey `json:"public_hex"`
	Input                      string    `json:"input_hex"`
	Signature                  string    `json:"signature_hex"`
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestVectors(t *testing.T) {
	var vectors struct {
		Frames []struct {
			Fields []string
			Hex    string
		}
		Requests, Replies []signedVector
	}
	data, err := os.ReadFile("testdata/vectors.json")
	must(t, err)
	must(t, json.Unmarshal(data, &vectors))
	if len(vectors.Frames) == 0 || len(vectors.Requests) == 0 || len(vectors.Replies) == 0 {
		t.Fatal("some vectors are missing")
	}
	expect := func(what string, got []byte, want string) {
		t.Helper()
		if hex.EncodeToString(got) != want {
			t.Errorf("%s is\n%x, not\n%s", what, got, want)
		}
	}
	keyOf := func(v signedVector) SigningKey {
		key, err := SigningKeyFromSeed(v.Seed[:])
		must(t, err)
		expect("a public key", v.Public[:], Digest(key.Public()).String())
		return key
	}

	for _, v := range vectors.Frames {
		expect("a frame", Frame([]byte(v.Fields[0]), []byte(v.Fields[1])), v.Hex)
	}
	routes := map[string]Route{BeatRoute.Path: BeatRoute, PollRoute.Path: PollRoute, ActRoute.Path: ActRoute}
	for _, v := range vectors.Requests {
		claim := Sign(keyOf(v), routes[v.Path], v.Node, v.Time, []byte(v.Body))
		expect("the input for "+v.Path, claim.input(routes[v.Path]), v.Input)
		expect("the signature for "+v.Path, claim.Signature[:], v.Signature)
		header := http.Header{}
		claim.SetHeaders(header)
		expect("the header for "+v.Path, claim.Signature[:], header.Get("Postern-Signature"))
		parsed, err := ParseClaim(header)
		must(t, err)
		must(t, parsed.Verify(v.Public, routes[v.Path], v.Node, v.Time.Time()))
	}
	for _, v := range vectors.Replies {
		expect("a reply's input", replyInput(v.Node, v.BeatTime, []byte(v.Body)), v.Input)
		fields, err := UnframeExactly(SignReply(keyOf(v), v.Node, v.BeatTime, []byte(v.Body)), 4)
		must(t, err)
		expect("a reply's signature", fields[1], v.Signature)
	}
}
