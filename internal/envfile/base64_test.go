package envfile

import (
	"encoding/base32"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"testing"
)

func TestAnEncodedKeyIsNotTakenForAName(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, c := range []struct {
		encode func([]byte) string
		size   int
	}{
		{base64.StdEncoding.EncodeToString, 16},
		{base64.StdEncoding.EncodeToString, 32},
		{base64.StdEncoding.EncodeToString, 64},
		{base64.URLEncoding.EncodeToString, 32},
		{base32.StdEncoding.EncodeToString, 16},
		{base32.StdEncoding.EncodeToString, 32},
	} {
		for range 200 {
			raw := make([]byte, c.size)
			_, _ = random.Read(raw)
			key := c.encode(raw)
			for _, text := range []string{
				key, "# key\r\n" + key + "\r\n\r\n", key + "\n" + key, "A=1\n  " + key + " # old\nB=2\n",
			} {
				if _, err := Parse(Unknown, []byte(text), nil); !errors.Is(err, errSingle) {
					t.Fatalf("%q: got %v", text, err)
				}
			}
			for _, d := range dialects {
				if _, err := Parse(d, []byte(key+"\n"), nil); !errors.Is(err, errSingle) {
					t.Fatalf("%q in %s: got %v", key, d, err)
				}
			}
		}
	}
	if _, err := Parse(Unknown, []byte("plumTreeInTheGarden0123=\n# old"), nil); err != nil {
		t.Errorf("not base64, by its last character: %v", err)
	}
	if _, err := Parse(Unknown, []byte("plumTreeInTheGarden0124=\n# old"), nil); !errors.Is(err, errSingle) {
		t.Errorf("alone, and like a name: got %v", err)
	}
}

func TestAShortOrAnnotatedKeyIsNotTakenForAName(t *testing.T) {
	for _, line := range []string{
		"dGhpcw==", "YQ==", "abcdeg==", "k9XbT2w=", "x7Kq2mZ9vR4=", "J1kDTVMq8Zr3w0c= # old",
		"q3Zx8Kf1Lw9Tb2Vn7Hc4Rg== for prod", "q3Zx8Kf1Lw9Tb2Vn7Hc4Rg==:salt",
	} {
		if _, err := Parse(Unknown, []byte("A=1\n"+line+"\nB=2\n"), nil); !errors.Is(err, errSingle) {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestAnEmptyEntryIsNotTakenForAnEncodedKey(t *testing.T) {
	for _, text := range []string{
		"API_KEY=", "EQUALS==", "MY_APP_FIELD_SEPARATOR==", `apiKeys=""`, "export apiKeys=", "apiKeys= plum",
		"A=1\napiKeys=", "awsS3KeyIds=\nA=1", "A=1\nTF_VAR_aws_ssh_keys=", "A=1\noauth2ClientSecrets=",
		"A=1\ngoogleCalendarServiceAccountCredentials=", "A=1\nConnectionStrings__Jobs=", "A=1\nS3BUCKETNAMEKEY=",
	} {
		if _, err := Parse(Unknown, []byte(text), nil); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}
