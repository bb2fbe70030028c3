package render

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern/internal/names"
	"postern/internal/secret"
)

func selectors(list string) (all []names.Selector) {
	for s := range strings.FieldsSeq(list) {
		all = append(all, names.Selector(s))
	}
	return all
}

// render also checks that the files and the values share no bytes.
func render(t *testing.T, format Format, list, template string, values map[string]string) (map[string]string, error) {
	t.Helper()
	r, err := New(format, selectors(list), template)
	if err != nil {
		return nil, err
	}
	set := secret.Set{}
	for name, value := range values {
		set[name] = secret.New([]byte(value))
	}
	files, err := r.Render(set)
	got := map[string]string{}
	for name, file := range files {
		got[name] = string(file.Expose())
	}
	files.Clear()
	for name, value := range values {
		if string(set[name].Expose()) != value {
			t.Errorf("clearing the files changed %s", name)
		}
	}
	return got, err
}

var fleet = map[string]string{
	"app/A": "<1>", "app/B": "2", "web/B": "it's", "app/deep/C": "3", "apple/D": "4", "app/..": "5", "tls/key.der": "\x00\xff\n",
}

func TestFormats(t *testing.T) {
	for _, c := range []struct {
		format Format
		list   string
		want   map[string]string
	}{
		{Raw, "tls/key.der", map[string]string{"": "\x00\xff\n"}},
		{"", "app/B", map[string]string{"": "2"}},
		{Directory, "app/* tls/* none/*", map[string]string{"A": "<1>", "B": "2", "key.der": "\x00\xff\n"}},
		{Systemd, "app/* web/*", map[string]string{"": "A=\"<1>\"\nB=\"it's\"\n"}},
		{Shell, "web/B app/* web/B", map[string]string{"": "A='<1>'\nB='it'\\''s'\n"}},
		{Compose, "web/* app/B", map[string]string{"": "B=\"2\"\n"}},
		{Docker, "web/B app/*", map[string]string{"": "A=<1>\nB=2\n"}},
		{JSON, "app/*", map[string]string{"": "{\n  \"A\": \"<1>\",\n  \"B\": \"2\"\n}\n"}},
	} {
		got, err := render(t, c.format, c.list, "", fleet)
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s of %s: %v\n%s", c.format, c.list, err, diff)
		}
	}
}

func TestNewRefuses(t *testing.T) {
	for _, c := range []struct {
		format               Format
		list, template, want string
	}{
		{"sytemd", "app/*", "", `did you mean "systemd"?`},
		{"env", "app/*", "", "the formats are raw, directory,"},
		{"", "app/*", "", "one of directory, systemd,"},
		{Raw, "app/*", "", "exactly one"},
		{Raw, "app/A app/B", "", "exactly one"},
		{JSON, "", "", "no secrets are selected"},
		{JSON, "app/A*", "", "whole last part"},
		{JSON, "app/*", "x", "takes no template"},
		{Shell, "tls/key.der", "", `"key.der" cannot name a variable`},
		{Template, "app/*", "", "needs a template"},
		{"", "", "text", "uses no secret"},
		{"", "", "\n{{ secrte 1 }}", `template line 2: function "secrte" not defined`},
		{"", "", "\n\n{{ secret `app/*` }}", "template line 3: secret takes one name"},
		{"", "", "{{ secrets `app` }}", "secrets takes a folder"},
		{"", "", "{{ secret `../x` }}", "a name is words"},
	} {
		if _, err := New(c.format, selectors(c.list), c.template); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestRenderRefuses(t *testing.T) {
	for _, c := range []struct {
		format     Format
		list, want string
	}{
		{Raw, "app/Z", "secret app/Z is missing"},
		{Directory, "app/* app/Z", "secret app/Z is missing"},
		{Systemd, "none/* app/none/*", "no secret matches none/* or app/none/*"},
		{Shell, "tls/*", `"key.der" cannot name a variable`},
		{JSON, "app/* tls/*", "key.der: the json format cannot hold"},
	} {
		if _, err := render(t, c.format, c.list, "", fleet); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
