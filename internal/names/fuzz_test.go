package names

import (
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func isPlain(text string) bool {
	return text != "" && text[0] != '-' && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"'\$%*=,`, r)
	})
}

func FuzzName(f *testing.F) {
	for _, name := range []string{"app/DB_PASSWORD", "web1", "app/", "a/../b", "a\n", "/a", "app/*"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if CheckSecret(name) == nil && (!isPlain(name) || !filepath.IsLocal(name) || path.Clean(name) != name || len(name) > MaxSecret) {
			t.Errorf("took the secret %q", name)
		}
		if CheckShort(name) == nil && (CheckSecret(name) != nil || Key(name) != name) {
			t.Errorf("took the short name %q", name)
		}
		if prefix, err := ParsePrefix(name); err == nil && (CheckSecret(prefix) != nil || !Under(name, prefix)) {
			t.Errorf("read the prefix %q as %q", name, prefix)
		}
	})
}

func FuzzSelectorStaysInsideItsGrant(f *testing.F) {
	f.Add("app", "app/*", "app/KEY")
	f.Add("app", "apple/*", "apple/KEY")
	f.Add("app/a", "app/*", "app/b")
	f.Fuzz(func(t *testing.T, grant, selector, name string) {
		s := Selector(selector)
		if s.Check() != nil || CheckSecret(name) != nil {
			return
		}
		if want, _ := path.Match(selector, name); s.Matches(name) != want {
			t.Errorf("%q matches %q: want %v", s, name, want)
		}
		if s.Matches(name) && (Grants{grant}).Cover(s) && !strings.HasPrefix(name+"/", grant+"/") {
			t.Errorf("%q reaches %q from the grant %q", s, name, grant)
		}
	})
}

func FuzzParseLabel(f *testing.F) {
	f.Add("role=web")
	f.Add("a=b=c")
	f.Fuzz(func(t *testing.T, text string) {
		if key, value, err := ParseLabel(text); err == nil && (key+"="+value != text || !isPlain(key) || !isPlain(value)) {
			t.Errorf("read %q as %q and %q", text, key, value)
		}
	})
}
