package wire

import (
	"bytes"
	"testing"
)

func FuzzFollowHandovers(f *testing.F) {
	var keys [3]SigningKey
	for i := range keys {
		keys[i], _ = SigningKeyFromSeed(bytes.Repeat([]byte{byte(i)}, 32)) // the length is right
	}
	pinned, next, stranger := keys[0], keys[1], keys[2]
	handover := HandOver(pinned, next.Public())
	f.Add(WithHandovers([]Handover{handover}, []byte("answer")))
	f.Add(WithHandovers([]Handover{HandOver(stranger, stranger.Public()), handover, {stranger.Public(), handover.Signature}}, nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		answer, key := followHandovers(body, pinned.Public())
		if key != pinned.Public() && (key != next.Public() || !bytes.Contains(body, handover.Signature)) {
			t.Errorf("followed a handover to %v that was never made", key)
		}
		if !bytes.Contains(body, answer) {
			t.Errorf("made up the answer %q", answer)
		}
	})
}
