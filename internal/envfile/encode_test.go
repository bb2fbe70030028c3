package envfile

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern/internal/secret"
)

var dialects = []Dialect{Systemd, Shell, Compose, Docker}

var fragments = []string{
	`\`, `\\`, `"`, `'`, "`", "$", "$$", "${HOME}", "$(x)", "$HOME", "#", " #", " ", "\t", "\n", "\r", "\r\n", "=", ";", "%", "!", "~",
	"n", "r", "t", "0", "x41", "u0041", "export ", "\x01", "\x1b", "\x7f", "\v", "é", "€", "🔑",
	"\u0085", "\u00a0", "\u2028", "\uFEFF", "\uFFFD", "\uFFFE", "\uFDD0", "\xff", "\x81", "\xc3",
}

// awkward returns the values that d can hold among: every pair of fragments,
// longer seeded mixtures, and the empty one.
func awkward(d Dialect) map[string]string {
	all := append([]string{""}, fragments...)
	for _, a := range fragments {
		for _, b := range fragments {
			all = append(all, a+b)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var value strings.Builder
		for range 3 + random.IntN(8) {
			value.WriteString(fragments[random.IntN(len(fragments))])
		}
		all = append(all, value.String())
	}
	values := map[string]string{}
	for i, value := range all {
		if d.checkValue([]byte(value)) == nil {
			values[fmt.Sprintf("V_%d", i)] = value
		}
	}
	return values
}

func setOf(values map[string]string) secret.Set {
	set := secret.Set{}
	for key, value := range values {
		set[key] = secret.New([]byte(value))
	}
	return set
}

func plain(set secret.Set) map[string]string {
	values := map[string]string{}
	for key, value := range set {
		values[key] = string(value.Expose())
	}
	return values
}

func encode(t *testing.T, d Dialect, values map[string]string) []byte {
	t.Helper()
	text, err := Encode(d, setOf(values))
	if err != nil {
		t.Fatal(err)
	}
	return text.Expose()
}

func TestEncode(t *testing.T) {
	values := map[string]string{"B": "a'\"$`\\\r.", "A": ""}
	for d, want := range map[Dialect]string{
		Systemd: "A=\"\"\nB=\"a'\\\"\\$\\`\\\\\r.\"\n",
		Shell:   "A=''\nB='a'\\''\"$`\\\r.'\n",
		Compose: "A=\"\"\nB=\"a'\\\"\\$`\\\\\\r.\"\n",
		Docker:  "A=\nB=a'\"$`\\\r.\n",
	} {
		if got := encode(t, d, values); string(got) != want || cap(got) != len(got) {
			t.Errorf("%s: got %q with capacity %d, want %q", d, got, cap(got), want)
		}
	}
}

func TestEncodeRefusesByKey(t *testing.T) {
	for _, c := range []struct {
		d               Dialect
		key, tail, want string
	}{
		{Shell, "KEY", "\x00", "NUL"},
		{Compose, "KEY", "\x00", "NUL"},
		{Systemd, "KEY", "\xff", "UTF-8"},
		{Systemd, "KEY", "\uFEFF", "byte order mark"},
		{Systemd, "KEY", "\U0001FFFF", "noncharacter"},
		{Docker, "KEY", "\nX=1", "line break"},
		{Docker, "KEY", "\r", "carriage return"},
		{Docker, "KEY", "\xff", "UTF-8"},
		{Docker, "KEY", strings.Repeat("x", 64<<10-len("KEY=hunter2")), "64 KiB"},
		{Shell, "tls.key", "", "cannot name a variable"},
		{Shell, "2FA", "", "cannot name a variable"},
	} {
		_, err := Encode(c.d, setOf(map[string]string{c.key: "hunter2" + c.tail}))
		if got := fmt.Sprint(err); !strings.Contains(got, c.key) || !strings.Contains(got, c.want) || strings.Contains(got, "hunter") {
			t.Errorf("%s, %s: got %s", c.d, c.want, got)
		}
	}
}

func roundTrip(t *testing.T, d Dialect, want map[string]string) {
	t.Helper()
	text := encode(t, d, want)
	readers := []Dialect{d, Unknown}
	if d == Docker {
		readers = readers[:1]
	}
	for _, reader := range readers {
		got, err := parse(reader, text, MaxEntries, nil)
		if diff := cmp.Diff(want, plain(got)); err != nil || diff != "" {
			t.Errorf("%s read as %q: %v\n%.2000s", d, reader, err, diff)
		}
	}
}

func TestParseReadsWhatEncodeWrote(t *testing.T) {
	for _, d := range dialects {
		roundTrip(t, d, awkward(d))
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(strings.Join(fragments, ""))
	f.Add("a\r\nb\r\n")
	f.Fuzz(func(t *testing.T, value string) {
		for _, d := range dialects {
			if d.checkValue([]byte(value)) == nil && len(value) < 60<<10 {
				roundTrip(t, d, map[string]string{"A": value, "B": value})
			}
		}
	})
}
