package cli

import (
	"testing"

	"postern/internal/secret"
)

func TestOnlyOneLineOfTextLosesItsEnding(t *testing.T) {
	for piped, want := range map[string]string{"pw\n": "pw", "pw\r\n": "pw", " p\tw é \n": " p\tw é ", "\n": ""} {
		if got := TrimLine(secret.New([]byte(piped))); string(got.Expose()) != want {
			t.Errorf("%q became %q", piped, got.Expose())
		}
	}
	for _, piped := range []string{"pw", "pw\r", "pw\n\n", "two\nlines\n", "two\r\nlines\r\n", "\xff\n", "a\x00b\n"} {
		if got := TrimLine(secret.New([]byte(piped))); string(got.Expose()) != piped {
			t.Errorf("%q became %q", piped, got.Expose())
		}
	}
}
