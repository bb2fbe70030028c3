package importer

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"postern/internal/envfile"
)

func TestNotesSayWhichNamesWereReadInWhichWay(t *testing.T) {
	about := func(r remark, names string) string { return string(r) + ": " + names + "." }
	for _, c := range []struct {
		text  string
		want  values
		notes []string
	}{
		{"A=plain\nB='a #b'", values{"A": "plain", "B": "a #b"}, nil},
		{
			"A= #hunter\nB=abc # 123\nC=\"a\\nb\"\nD=${OTHER}\nE=`plum`\nF=",
			values{"A": "", "B": "abc", "C": "a\nb", "D": "${OTHER}", "E": "plum", "F": ""},
			[]string{
				about(envRemarks[envfile.CommentCut], "A, B"), about(envRemarks[envfile.LineBreak], "C"),
				about(envRemarks[envfile.ExpansionKept], "D"), about(envRemarks[envfile.BackticksCut], "E"), about(isEmpty, "A, F"),
			},
		},
		{
			"base: &b\n  password:\n  user: app\nprod: {<<: *b, user: ~, port: }\nnone: []\nempty: ''\nb: #hunter2",
			values{"base/user": "app", "empty": ""},
			[]string{about(hasNoValue, "b, base/password, none, prod/password, prod/port, prod/user"), about(isEmpty, "empty")},
		},
		{`{"a": null, "b": "1"}`, values{"b": "1"}, []string{about(hasNoValue, "a")}},
		{
			"a: !unsafe '{{x}}'\nb: !unsafe null\nc: '{{ x }}'\nd: <%= ENV['X'] %>\ne: !unsafe [f]",
			values{"a": "{{x}}", "b": "null", "c": "{{ x }}", "d": "<%= ENV['X'] %>", "e/0": "f"},
			[]string{about(isTemplate, "c, d")},
		},
	} {
		got, err := Read("-", Options{}, strings.NewReader(c.text))
		if diff := cmp.Diff(c.want, plain(got.Values)) + cmp.Diff(c.notes, got.Notes); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", c.text, err, diff)
		}
	}
}

func TestWhatIsLeftOutOrLeftEncryptedIsNoted(t *testing.T) {
	for _, c := range []struct{ path, stdin, want string }{
		{"-", manifest("Secret", "name: a", "stringData: {A: b}") + manifest("ConfigMap", "name: c", ""), "skipped: ConfigMap/c."},
		{"-", `{"Parameters": [` + awsParameter + `], "NextToken": "t"}`, "only one page"},
		{"-", bitwardenItem, "cannot hold: api_key."},
		{"-", numbered(maxNoted+7, "K%d=\n"), " and 7 more."},
		{tree(t, values{"a": "PW: " + sopsValue, "b": "plain", "c": "age-encryption.org/v1\n"}), "", "kept as they are: a, c."},
	} {
		got, err := Read(c.path, Options{}, strings.NewReader(c.stdin))
		if !slices.ContainsFunc(got.Notes, func(note string) bool { return strings.Contains(note, c.want) }) {
			t.Errorf("got %q, %v; want %q", got.Notes, err, c.want)
		}
	}
}

func TestPastedText(t *testing.T) {
	for _, text := range []string{"```yaml\nPW: plum\n```", "\n```\r\nPW=plum\r\n```\r\n", "~~~json\n{\"PW\": \"plum\"}\n~~~\n"} {
		expect(t, plum, "-", "", text)
	}
	expect(t, values{"a": "```\nb:\u00a0c\n```\n", "d": "\u00a0e", "f": "g\u00a0h"}, "-", "", "a: |\n  ```\n  b:\u00a0c\n  ```\nd: '\u00a0e'\nf: g\u00a0h")
	for text, want := range map[string]string{
		"```yaml\na: hunter2":                       "line 1: this line is a Markdown fence",
		"a: hunter2\n```\n":                         "line 2: this line is a Markdown fence",
		"Use this:\n```yaml\na: hunter2\n```":       "line 2: this line is a Markdown fence",
		"```\nA=1\nhunter2\n```":                    "line 3: expected KEY=value",
		"A='\n```\n'\nhunter2":                      "line 4: expected KEY=value",
		"db:\n\u00a0\u00a0pw: hunter2":              "line 2: a no-break or invisible space",
		"db:\n\u00a0 a: 1\n\u00a0 b: hunter2\nc: 1": "line 2: a no-break or invisible space",
		"pw:\u00a0hunter2":                          "line 1: a no-break or invisible space",
		"db:\n  pw:\u00a0hunter2":                   "line 2: a no-break or invisible space",
		"db:\n  -\u202fhunter2":                     "line 2: a no-break or invisible space",
		"pw: \u00a0hunter2":                         "line 1: a no-break or invisible space",
		"pw: hunter2\u200b":                         "line 1: a no-break or invisible space",
		"pw: hunter2\u00a0# old":                    "line 1: a no-break or invisible space",
		"{\n\u00a0\"pw\": \"hunter2\"}":             "line 2: a no-break or invisible space",
		"A=1\nexport\u00a0B=hunter2":                "line 2: a no-break or invisible space",
		"a: |\n  \u00a0b\nc: *hunter2":              `line 3: "*" refers to an anchor`,
	} {
		refuse(t, want, "-", "", text)
	}
}
