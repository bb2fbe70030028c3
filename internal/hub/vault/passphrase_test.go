package vault

import (
	"errors"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const composed, decomposed = "cr\u00e8me br\u00fbl\u00e9e", "cre\u0300me bru\u0302le\u0301e"

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

// wrappedBy is a header that exactly these bytes open, at little cost.
func wrappedBy(exact string) *header {
	h := &header{Argon2id: stretch{Passes: 1, MemoryKiB: 8, Lanes: 1}}
	h.ByPassphrase = h.Argon2id.key(valueOf(exact)).encrypt(valueOf("master"), nil)
	return h
}

func TestVaultsThatTookTheBytesThemselvesStillOpen(t *testing.T) {
	const mixed, binary = "cr\u00e8me bru\u0302le\u0301e", "\xff\xfe\x00\xd8 random"
	little, big := utf16(unicode.LittleEndian, composed+"\r\n"), utf16(unicode.BigEndian, composed+"\r\n")
	endsInLF := utf16(unicode.BigEndian, "password\u4e0a")
	for _, c := range []struct{ taken, given string }{
		{decomposed, decomposed}, {decomposed, composed}, {mixed, mixed}, {binary, binary}, {"cr\xe8me", "cr\xe8me"},
		{"\uFEFFpassword", "\uFEFFpassword"}, {"password\r", "password\r"},
		{little, little}, {big[:len(big)-1], big}, {endsInLF[:len(endsInLF)-1], endsInLF},
	} {
		if master, _, err := wrappedBy(c.taken).unwrap(valueOf(c.given)); err != nil || string(master.Expose()) != "master" {
			t.Errorf("%+q does not open a vault made with %+q: %v", c.given, c.taken, err)
		}
	}
}

func TestOnlyTheSameTextOpens(t *testing.T) {
	const phrase = " \u00e9 x\u00b2 \ufb01 "
	h := wrappedBy(phrase)
	for given, opens := range map[string]bool{
		" e\u0301 x\u00b2 \ufb01 ": true, utf16(unicode.LittleEndian, phrase+"\r\n"): true, utf16(unicode.BigEndian, phrase): true,
		phrase[1:]: false, phrase[:len(phrase)-1]: false, phrase + " ": false, utf16(unicode.LittleEndian, phrase+" \r\n"): false,
		" \u00e9\u00a0x\u00b2 \ufb01 ": false, " \u00e9 x2 \ufb01 ": false, " \u00e9 x\u00b2 fi ": false,
		" e x\u00b2 \ufb01 ": false, " \u00c9 x\u00b2 \ufb01 ": false,
	} {
		if _, _, err := h.unwrap(valueOf(given)); (err == nil) != opens || err != nil && !errors.Is(err, ErrWrongPassphrase) {
			t.Errorf("%+q: got %v", given, err)
		}
	}
}

func TestBytesThatAreNoTextAreKeptWhole(t *testing.T) {
	for _, phrase := range []string{"\xff\xfe\x00\xd8a\x00", "\xff\xfea\x00b", "\xffe\u0301"} {
		if got := Canonical(valueOf(phrase)).Expose(); string(got) != phrase {
			t.Errorf("%+q became %+q", phrase, got)
		}
	}
}
