package manpage

import (
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	hubconfig "postern/internal/hub/config"
	nodeconfig "postern/internal/node/config"
)

// keysOf lists the TOML keys of a config's type, with those of its tables.
func keysOf(t reflect.Type) (keys []string) {
	for t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		if key != "-" && key != "" {
			keys = append(append(keys, key), keysOf(field.Type)...)
		} else if field.Anonymous {
			keys = append(keys, keysOf(field.Type)...)
		}
	}
	return keys
}

func TestConfigPagesHaveEveryKey(t *testing.T) {
	for config, keys := range map[*Config][]string{
		&Hub: keysOf(reflect.TypeFor[hubconfig.Hub]()), &Node: keysOf(reflect.TypeFor[nodeconfig.Node]()),
	} {
		page, err := config.Page(os.DirFS("../../docs"), "1.0")
		if err != nil || len(keys) < 30 {
			t.Fatalf("%s has %d keys: %v", config.File, len(keys), err)
		}
		for _, key := range keys {
			if !regexp.MustCompile(`(\\fB|\[|\\&|\n)` + key + `(\\fR|\]| =)`).MatchString(page) {
				t.Errorf("the page of %s lacks the key %s", config.File, key)
			}
		}
		if left := regexp.MustCompile(`.*(\]\(|\\\(ga|\|\\-).*`).FindString(page); left != "" {
			t.Errorf("Markdown is left in the page of %s: %s", config.File, left)
		}
		if _, err := exec.LookPath("groff"); err == nil {
			groff := exec.Command("groff", "-man", "-Tutf8", "-k", "-ww", "-z")
			groff.Stdin = strings.NewReader(page)
			if warnings, err := groff.CombinedOutput(); err != nil || len(warnings) > 0 {
				t.Errorf("groff on %s: %v\n%s", config.File, err, warnings)
			}
		}
	}
}

func TestSectionBecomesRoff(t *testing.T) {
	docs := fstest.MapFS{"a.md": {Data: []byte(strings.ReplaceAll(`# Title
## Keys
.Text with [a ~[[link]]~](b.md#x),
and **more**.

~~~toml
# hub.toml
.key = "a\b"
~~~

| Key | Default | Meaning |
|---|---|---|
| ~a~ | ~1~ | This \| that. |

- One
  item.
### Left out
`, "~", "`"))}}
	page, err := Config{"postern", "hub.toml", []part{{"Some", "a.md", "Keys"}}}.Page(docs, "1.0")
	const want = `.SH SOME
.PP
\&.Text with a \fB[[link]]\fR (b.md), and \fBmore\fR.
.PP
.EX
\&# hub.toml
\&.key = \(dqa\eb\(dq
.EE
.TP
\&\fBa\fR
\&Default: \fB1\fR
.br
\&This | that.
.br
.IP \(bu 3
\&One item.
.SH SEE ALSO
`
	if err != nil || !strings.Contains(page, want) {
		t.Errorf("%v:\n%s", err, page)
	}
	if _, err := (Config{"postern", "hub.toml", []part{{"Some", "a.md", "Gone"}}}).Page(docs, "1.0"); err == nil {
		t.Error("a heading that is gone went unnoticed")
	}
}
