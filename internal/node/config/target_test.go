package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// loadTarget loads one target with more keys, beside the file "template".
func loadTarget(t *testing.T, keys, template string) (*Node, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"node.toml": "[[target]]\nname = 'a'\npath = 'out/a'\n" + keys, "template": template} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "node.toml"))
}

func TestTemplateFileEachWayOfSaving(t *testing.T) {
	const keys, want = "template_file = 'template'\nsecrets = ['app/A']", "é={{ secret \"app/A\" }}\r\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(want)
	for _, text := range []string{want, "\uFEFF" + want, utf16} {
		if c, err := loadTarget(t, keys, text); err != nil || c.Targets[0].Template != want {
			t.Errorf("%q was misread: %v", text, err)
		}
	}
	if _, err := loadTarget(t, keys, ""); err == nil || !strings.Contains(err.Error(), "template is empty") {
		t.Errorf("an empty template: got %v", err)
	}
}

func TestSourceTakesNoApproval(t *testing.T) {
	if _, err := loadTarget(t, "source = 'site/key'\nrequire_approval = true", ""); err == nil || !strings.Contains(err.Error(), `:5: target "a": approvals guard only`) {
		t.Errorf("got %v", err)
	}
}

func TestUnitsAreNamedAsBySystemctl(t *testing.T) {
	units := []string{"app", "pg@15.4", "data.automount", "app.slice"}
	if err := checkUnits(units); err != nil || !slices.Equal(units, []string{"app.service", "pg@15.4.service", "data.automount", "app.slice"}) {
		t.Errorf("got %q, %v", units, err)
	}
}

func TestNoTargetWritesTheConfigOrATemplate(t *testing.T) {
	const first = "template_file = 'template'\nsecrets = ['app/A']\n[[target]]\nname = 'b'\n"
	for keys, refused := range map[string]bool{
		"path = 'node.toml'\nsecrets = ['app/A']":                      true,
		"path = 'template'\nsecrets = ['app/A']":                       true,
		"path = 'template'\nsource = 'app/A'":                          false,
		"path = 'keys'\nsecrets = ['app/*']\nformat = 'directory'":     false,
		"path = '.'\nsecrets = ['app/*']\nformat = 'directory'":        true,
		"path = '.'\nsecrets = ['app/template']\nformat = 'directory'": true,
		"path = '.'\nsecrets = ['app/B']\nformat = 'directory'":        false,
	} {
		_, err := loadTarget(t, first+keys, `{{ secret "app/A" }}`)
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "would let the hub write") {
			t.Errorf("%q: got %v", keys, err)
		}
	}
}
