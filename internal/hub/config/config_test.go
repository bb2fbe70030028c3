package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// loadAmong writes files, and loads the one named hub.toml with all that it names.
func loadAmong(t *testing.T, files map[string]string) *Hub {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := Load(filepath.Join(dir, "hub.toml"))
	if err == nil {
		err = c.LoadFiles()
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNamedFilesEachWayOfSaving(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	const url = "https://hooks.example/a"
	for name, saved := range map[string]*encoding.Encoder{
		"UTF-8":  unicode.UTF8.NewEncoder(),
		"BOM":    unicode.UTF8BOM.NewEncoder(),
		"UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder(),
	} {
		files := map[string]string{"hub.toml": "[[webhook]]\nurl_file = 'url'\nca_file = 'ca'\n" +
			"[[check]]\nname = 'a'\nkind = 'http'\nurl = 'https://a.example'\nfrom = ['a']\nca_file = 'ca'"}
		files["url"], _ = saved.String(url + "\r\n")
		files["ca"], _ = saved.String(certificate + key + certificate)
		c := loadAmong(t, files)
		if c.Webhooks[0].URL != url || c.Checks[0].Probe().CA != certificate+certificate {
			t.Errorf("%s: got %q, and for nodes\n%s", name, c.Webhooks[0].URL, c.Checks[0].Probe().CA)
		}
	}
}

func TestAsInstalled(t *testing.T) {
	packaged, err := os.ReadFile("../../../systemd/hub/hub.toml")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		string(packaged):      true,
		"# nothing":           true,
		"admin_group = 'ops'": false,
		"state_dir = '/srv'":  false,
		string(packaged) + "[[access]]\nuser = 'ci'\nverbs = ['set']\nprefixes = ['a']": false,
	} {
		if got := loadAmong(t, map[string]string{"hub.toml": text}).AsInstalled(); got != want {
			t.Errorf("got %t for\n%s", got, text)
		}
	}
}
