package seal

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"math/rand"
	"os"
	"testing"
	"testing/quick"

	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/wire"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

func identityFrom(t testing.TB, raw []byte) *Identity {
	id, err := ParseIdentity(raw)
	must(t, err)
	return id
}

func TestVectors(t *testing.T) {
	var vectors struct {
		Envelopes []struct {
			Purpose     Purpose
			ID, Subject string
			Revision    uint64
			Expiry      wire.Millis  `json:"expiry_ms"`
			Plaintext   hexBytes     `json:"plaintext_hex"`
			Private     hexBytes     `json:"recipient_private_hex"`
			Public      wire.SealKey `json:"recipient_public_hex"`
			Ephemeral   hexBytes     `json:"ephemeral_private_hex"`
			Nonce       hexBytes     `json:"nonce_hex"`
			Additional  hexBytes     `json:"aad_hex"`
			Envelope    hexBytes     `json:"envelope_hex"`
		}
	}
	data, err := os.ReadFile("../wire/testdata/vectors.json")
	must(t, err, json.Unmarshal(data, &vectors))
	purposes := map[Purpose]bool{}
	for _, v := range vectors.Envelopes {
		purposes[v.Purpose] = true
		use, recipient := Use{v.Purpose, v.ID, v.Subject, v.Revision, v.Expiry}, identityFrom(t, v.Private)
		envelope, sealErr := sealWith(identityFrom(t, v.Ephemeral), v.Nonce, v.Public, use, secret.New(v.Plaintext))
		opened, openErr := recipient.Open(use, v.Envelope)
		must(t, sealErr, openErr)
		if recipient.Recipient() != v.Public || !bytes.Equal(use.additionalData(), v.Additional) || !bytes.Equal(envelope, v.Envelope) || !bytes.Equal(opened.Expose(), v.Plaintext) {
			t.Errorf("%s: sealed %x, opened %x", v.Purpose, envelope, opened.Expose())
		}
	}
	if !purposes[ForPush] || !purposes[ForCheck] {
		t.Errorf("the vectors cover only %v", purposes)
	}
}

var (
	oneKey = bytes.Repeat([]byte{1}, keySize)
	oneUse = Use{ForPush, "id", "target", 3, 4}
)

// Promise 4.
func TestEnvelopeOpensForOneKeyAndOneUse(t *testing.T) {
	id := identityFrom(t, oneKey)
	envelope, err := Seal(id.Recipient(), oneUse, secret.New([]byte("value")))
	again, againErr := Seal(id.Recipient(), oneUse, secret.New([]byte("value")))
	_, openErr := id.Open(oneUse, envelope)
	if must(t, err, againErr, openErr); bytes.Equal(envelope[:keySize], again[:keySize]) {
		t.Error("the ephemeral key was used twice")
	}
	refused := func(what any, id *Identity, use Use, envelope []byte) {
		t.Helper()
		if _, err := id.Open(use, envelope); !errors.Is(err, ErrUnopenable) {
			t.Errorf("%v: %v", what, err)
		}
	}
	refused("another key", identityFrom(t, bytes.Repeat([]byte{2}, keySize)), oneUse, envelope)
	for _, use := range []Use{
		{ForCheck, "id", "target", 3, 4}, {ForPush, "other", "target", 3, 4}, {ForPush, "id", "other", 3, 4},
		{ForPush, "idt", "arget", 3, 4}, {ForPush, "id", "target", 2, 4}, {ForPush, "id", "target", 3, 5},
	} {
		refused(use, id, use, envelope)
	}
	for bit := range 8 * len(envelope) {
		flipped := bytes.Clone(envelope)
		flipped[bit/8] ^= 1 << (bit % 8)
		refused(bit, id, oneUse, flipped)
		refused("cut short", id, oneUse, envelope[:bit/8])
	}
	if _, err := Seal(wire.SealKey{}, oneUse, secret.Value{}); err == nil {
		t.Error("sealed to a key of low order, which anyone can open")
	}
}

func TestPushRoundTrips(t *testing.T) {
	id := identityFrom(t, oneKey)
	roundTrips := func(contents map[uint8][]byte, target string, revision uint64) bool {
		values, push := secret.Set{}, wire.Push{Target: target, Stamp: wire.Stamp{Revision: revision}}
		for key, content := range contents {
			values["app/"+hex.EncodeToString([]byte{key})] = secret.New(content)
		}
		must(t, Push(&push, id.Recipient(), values))
		opened, err := id.OpenPush(&push)
		return err == nil && maps.EqualFunc(opened, values, secret.Value.Equal)
	}
	must(t, quick.Check(roundTrips, &quick.Config{Rand: rand.New(rand.NewSource(1))}))
}

func FuzzOpen(f *testing.F) {
	id := identityFrom(f, oneKey)
	envelope, err := sealWith(id, make([]byte, nonceSize), id.Recipient(), oneUse, secret.New([]byte("value")))
	must(f, err)
	f.Add(envelope)
	f.Add(make([]byte, len(envelope)))
	f.Fuzz(func(t *testing.T, candidate []byte) {
		if _, err := id.Open(oneUse, candidate); (err == nil) != bytes.Equal(candidate, envelope) {
			t.Errorf("opening gave %v", err)
		}
	})
}

// Promise 1: a name becomes a file's, so not even the hub's are believed.
func FuzzOpenPush(f *testing.F) {
	for _, name := range []string{"app/KEY", "app/..", "/etc/passwd", "app/a\x00b", ""} {
		f.Add(wire.Frame([]byte(name), []byte("value")))
	}
	f.Add(wire.Frame([]byte("app/KEY")))
	id := identityFrom(f, oneKey)
	f.Fuzz(func(t *testing.T, plaintext []byte) {
		var push wire.Push
		var err error
		push.Envelope, err = Seal(id.Recipient(), pushUse(&push), secret.New(plaintext))
		must(t, err)
		values, _ := id.OpenPush(&push) // a refusal has none
		for name := range values {
			must(t, names.CheckSecret(name))
		}
	})
}
