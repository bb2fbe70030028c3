package names

import "testing"

func TestNearest(t *testing.T) {
	candidates := []string{"name", "mode", "path", "secrets", "reload", "reload_units", "restart_units", "state_dir", "sh"}
	for word, want := range map[string]string{
		"nmae": "name", "NAME": "name", "secret": "secrets", "state-dir": "state_dir", "stateDir": "state_dir",
		"reload_unit": "reload_units", "restart": "restart_units", "shell": "sh",
		"": "", "p": "", "colour": "", "host": "",
	} {
		if got, ok := Nearest(word, candidates); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %v; want %q", word, got, ok, want)
		}
	}
}
