package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"postern/internal/names"
)

func holds(t *testing.T, property any) {
	t.Helper()
	must(t, quick.Check(property, &quick.Config{Rand: rand.New(rand.NewSource(1))}))
}

func keyFrom(seed [32]byte) SigningKey {
	key, _ := SigningKeyFromSeed(seed[:]) // it has the right length
	return key
}

var hubKey, nodeKey, inviteKey = keyFrom([32]byte{1}), keyFrom([32]byte{2}), keyFrom([32]byte{3})

// expectFragile checks that open takes whole, and nothing that is a byte away from it.
func expectFragile(t *testing.T, whole []byte, open func([]byte) error) {
	t.Helper()
	must(t, open(whole))
	for i := range whole {
		changed := bytes.Clone(whole)
		changed[i] ^= 1 << (i % 8)
		if open(changed) == nil || open(whole[:i]) == nil {
			t.Errorf("it opens when changed or cut at byte %d", i)
		}
	}
	if open(append(bytes.Clone(whole), 0, 0, 0, 0)) == nil {
		t.Error("it opens with another field")
	}
}

func TestFrameRoundTrips(t *testing.T) {
	holds(t, func(fields [][]byte) bool {
		got, err := Unframe(Frame(fields...))
		return err == nil && slices.EqualFunc(got, fields, bytes.Equal)
	})
	if _, err := Unframe(make([]byte, 4*(maxFields+1))); err == nil {
		t.Error("the number of fields is not bounded")
	}
}

func FuzzUnframe(f *testing.F) {
	f.Add(Frame([]byte("x"), nil, []byte("y:z")))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0})
	f.Fuzz(func(t *testing.T, framed []byte) {
		if fields, err := Unframe(framed); err == nil && !bytes.Equal(Frame(fields...), framed) {
			t.Errorf("a second encoding of %q", fields)
		}
	})
}

func TestTokenRoundTripsHoweverItIsWrapped(t *testing.T) {
	holds(t, func(certificate Digest, transport, approval VerifyKey, seed [32]byte, width uint8) bool {
		token := Token{HubPins{"https://[::1]:7640", certificate, transport, approval}, keyFrom(seed), []string{"https://hub2:7640"}}
		lines := slices.Collect(slices.Chunk([]byte(token.Encode()), 1+int(width)))
		got, err := ParseToken(" " + string(bytes.Join(lines, []byte("\r\n"))) + "\n")
		return err == nil && got.Hub == token.Hub && got.Key.Public() == token.Key.Public()
	})
	expectFragile(t, []byte(Token{HubPins{URL: "https://hub"}, inviteKey, nil}.Encode()), func(text []byte) error {
		_, err := ParseToken(string(text))
		return err
	})
}

func FuzzParseToken(f *testing.F) {
	f.Add(Token{HubPins{URL: "https://hub"}, inviteKey, nil}.Encode())
	f.Add(tokenPrefix + "AAAAAA")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			return
		}
		if again, err := ParseToken(token.Encode()); err != nil || again.Hub != token.Hub {
			t.Errorf("%+v came back as %+v, %v", token.Hub, again.Hub, err)
		}
	})
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"https://hub:7640/", "HTTPS://[fe80::1%25eth0]:1", "https://u:p@hub", "https://hub?", "https:hub"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		url, err := ParseURL(text)
		if err != nil {
			return
		}
		if again, err := ParseURL(url); again != url || strings.ContainsAny(strings.TrimPrefix(url, "https://"), "/?#@") {
			t.Errorf("%q gave %q, then %q, %v", text, url, again, err)
		}
	})
}

func FuzzParseClaim(f *testing.F) {
	f.Add("1798761600000", strings.Repeat("ab", 32), strings.Repeat("cd", 64))
	f.Add("-1", "", "zz")
	f.Fuzz(func(t *testing.T, at, digest, signature string) {
		claim, err := ParseClaim(http.Header{"Postern-Node": {"node"}, "Postern-Time": {at}, "Postern-Digest": {digest}, "Postern-Signature": {signature}})
		if err == nil && (claim.Time < 0 || claim.Verify(hubKey.Public(), PollRoute, "node", claim.Time.Time()) == nil) {
			t.Errorf("took %+v", claim)
		}
	})
}

func TestBeatLimits(t *testing.T) {
	beatWith := func(targets, selectors int) error {
		var b Beat
		for i := range targets {
			b.Targets = append(b.Targets, TargetReport{Name: fmt.Sprint("t", i), State: Waiting, Selectors: slices.Repeat([]names.Selector{"app/*"}, selectors)})
		}
		body, err := json.Marshal(b)
		must(t, err)
		_, err = ParseBeat(body)
		return err
	}
	must(t, beatWith(MaxTargets, MaxSelectors/MaxTargets))
	if beatWith(MaxTargets+1, 1) == nil || beatWith(1, MaxSelectors+1) == nil {
		t.Error("took a beat past a limit")
	}
	for _, targets := range []string{
		`{"name":"../t","state":"current"}`, `{"name":"t","state":"\u001b[2J"}`, `{"name":"t","state":"current"},{"name":"t","state":"current"}`,
		`{"name":"t","state":"current","selectors":["app/../db/*"]}`, `{"name":"t","state":"current","selectors":["*"]}`,
	} {
		if _, err := ParseBeat([]byte(`{"targets":[` + targets + `]}`)); err == nil {
			t.Errorf("took %s", targets)
		}
	}
}

func TestOnlyABeatPastTheLimitsHasTooManyParts(t *testing.T) {
	text, stamp := strings.Repeat(`\",`, 50), Stamp{Digest{1}, 1, 1, 1}
	fullest := Beat{
		Results:   slices.Repeat([]Result{{Attempt: "a", Outcome: Outcome{Up, text, 1, 2, 1, 1, 2, true, PenaltyHost, 1}}}, MaxResults),
		Approvers: make([]string, MaxApprovers), Upload: &Upload{ID: "u"},
	}
	for i := range MaxTargets {
		name := fmt.Sprint("t", i)
		fullest.Targets = append(fullest.Targets, TargetReport{
			name, slices.Repeat([]names.Selector{"app/*"}, MaxSelectors/MaxTargets), stamp, stamp, true, true, text, true, true, true, true,
			Comparison{"sdn", text}, text, Failed, text,
		})
		fullest.Sources = append(fullest.Sources, Source{name, "app/FILE", "s"})
		fullest.Upload.Files = append(fullest.Upload.Files, UploadedFile{Source: fullest.Sources[i]})
	}
	fullest.Keeps = Keeps{}
	for i := range 2 * MaxKeeps {
		fullest.Keeps.Add([]names.Selector{names.Selector(fmt.Sprint("app/", i))}, stamp.Moment())
	}
	selectors := slices.Repeat([]names.Selector{"app/*"}, MaxLeftoverSelectors/MaxLeftovers)
	fullest.Leftovers = slices.Repeat([]Leftover{{"t", text, 1, selectors, stamp.Moment(), text}}, MaxLeftovers)
	body, err := json.Marshal(fullest)
	must(t, err)
	_, err = ParseBeat(body)
	must(t, err)

	_, err = ParseBeat([]byte(`{"run":"\\","targets":[` + strings.Repeat("0,", 1<<20) + `0]}`))
	if err == nil || !strings.Contains(err.Error(), "more parts") {
		t.Errorf("a million targets were decoded: %v", err)
	}
}

func FuzzParseBeat(f *testing.F) {
	f.Add([]byte(`{"run":"r\n","host":{"name":"\u001b[2J"},"endpoint":"https://n:1","targets":[{"name":"t","selectors":["a/*"],"state":"failed","reason":"` + strings.Repeat("é", 300) + `"}]}`))
	f.Add([]byte(`{"targets":[{"name":"\u001b"}]}`))
	f.Add([]byte(`{"config_fault":"\u001b","leftovers":[{"target":"t","path":"\u001b[2J","reason":"\n"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		b, err := ParseBeat(body)
		if err != nil {
			return
		}
		texts := []string{b.Run, b.Retried, b.Endpoint, b.Host.Name, b.Host.Platform, b.Host.Version, b.ConfigFault}
		for _, l := range b.Leftovers {
			texts = append(texts, l.Target, l.Path, l.Reason)
		}
		for _, target := range b.Targets {
			texts = append(texts, target.Name, target.Reason, string(target.State))
		}
		for _, text := range texts {
			if len(text) > MaxText || Printable(text) != text {
				t.Errorf("%q would reach a terminal", text)
			}
		}
	})
}

var (
	trueReply      = SignReply(hubKey, "node", 7, []byte(`{"run":"r"}`))
	trueRevocation = SignRevocation(hubKey, "node", nodeKey.Public())
)

func openAnswer(body []byte) error {
	_, err := OpenAnswer(body, hubKey.Public(), "node", nodeKey.Public())
	return err
}

func TestAnswerIsForOneNode(t *testing.T) {
	expectFragile(t, trueReply, openAnswer)
	expectFragile(t, trueRevocation, openAnswer)
	for what, answer := range map[string][]byte{
		"another node's reply":      SignReply(hubKey, "other", 7, []byte(`{}`)),
		"another node's revocation": SignRevocation(hubKey, "other", nodeKey.Public()),
		"another key's revocation":  SignRevocation(hubKey, "node", inviteKey.Public()),
	} {
		if openAnswer(answer) == nil {
			t.Errorf("took %s", what)
		}
	}
}

func FuzzOpenAnswer(f *testing.F) {
	f.Add(trueReply)
	f.Add(trueRevocation)
	f.Add(Frame([]byte(replyDomain), nil, nil, nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		if openAnswer(body) == nil && !bytes.Equal(body, trueReply) && !bytes.Equal(body, trueRevocation) {
			t.Error("took a forgery")
		}
	})
}

func signedEnrollment(t testing.TB, invite, node SigningKey) []byte {
	request, err := Enrollment{Invite: inviteKey.Public(), Keys: NodeKeys{Signing: nodeKey.Public()}, Endpoint: "https://n:1"}.Sign(invite, node)
	must(t, err)
	return request
}

func openEnrollment(request []byte) error {
	_, err := OpenEnrollment(request)
	return err
}

func TestEnrolmentNeedsBothKeysAndItsOwnAnswer(t *testing.T) {
	request := signedEnrollment(t, inviteKey, nodeKey)
	expectFragile(t, request, openEnrollment)
	if openEnrollment(signedEnrollment(t, inviteKey, inviteKey)) == nil || openEnrollment(signedEnrollment(t, nodeKey, nodeKey)) == nil {
		t.Error("one key was enough")
	}
	answer, err := Enrolled{Name: "web1"}.Sign(hubKey, request)
	must(t, err)
	expectFragile(t, answer, func(answer []byte) error {
		_, err := OpenEnrolled(answer, hubKey.Public(), request)
		return err
	})
	if _, err := OpenEnrolled(answer, hubKey.Public(), request[1:]); err == nil {
		t.Error("took the answer to another request")
	}
}

func FuzzOpenEnrollment(f *testing.F) {
	request := signedEnrollment(f, inviteKey, nodeKey)
	f.Add(request)
	f.Add(Frame([]byte("null"), nil, nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		if e, err := OpenEnrollment(body); err == nil && e.Invite == inviteKey.Public() && !bytes.Equal(body, request) {
			t.Error("took a forgery")
		}
	})
}
