package envfile

import (
	"errors"
	"slices"
	"testing"
)

func TestAValueIsNotCutAtAHashThatMayBePartOfIt(t *testing.T) {
	for _, text := range []string{"PW=abc #123", "PW=abc #x9!k \r\n", "PW= #hunter2", "PW=a b #c$d"} {
		if _, err := Parse(Unknown, []byte(text), nil); !errors.Is(err, errHash) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := Parse(Unknown, []byte("A=abc\u00a0# old"), nil); !errors.Is(err, errNoBreak) {
		t.Errorf("a no-break space before a comment: got %v", err)
	}
	for text, want := range map[string]string{
		"A=abc # 123": "abc", "A=abc #default": "abc", "A=abc #since 2020": "abc", "A=abc   #v2": "abc", "A=abc\t#v2": "abc",
		"A=abc #dev|prod": "abc", "A=abc #пароль": "abc", "A=abc #https://example.net/1": "abc", "A=abc ###": "abc",
		"A=300 #5min": "300", "A=true #0/1": "true", "export A=abc #123": "abc", "A='abc' #123": "abc", "A= #optional": "",
	} {
		if got, err := Parse(Unknown, []byte(text), nil); err != nil || plain(got)["A"] != want {
			t.Errorf("%q: got %q, %v", text, plain(got), err)
		}
	}
}

func TestEachDisputedReadingIsReported(t *testing.T) {
	for _, c := range []struct {
		dialect    Dialect
		text, want string
		readings   []Reading
	}{
		{Unknown, `plain $ text$`, "plain $ text$", nil},
		{Unknown, `'a #b ${C} \n' # comment`, `a #b ${C} \n`, nil},
		{Unknown, `"a #b \d" # comment`, `a #b \d`, nil},
		{Unknown, ` #abc`, "", []Reading{CommentCut}},
		{Unknown, `abc # 123`, "abc", []Reading{CommentCut}},
		{Unknown, `abc#123`, "abc#123", []Reading{HashKept}},
		{Unknown, `"a\nb"`, "a\nb", []Reading{LineBreak}},
		{Unknown, `"a\$b"`, "a$b", []Reading{BackslashCut}},
		{Unknown, `${OTHER} # c`, "${OTHER}", []Reading{CommentCut, ExpansionKept}},
		{Unknown, `"$(id)"`, "$(id)", []Reading{ExpansionKept}},
		{Unknown, "`plum`", "plum", []Reading{BackticksCut}},
		{Unknown, "`it's \"a\" #\\n\nb` # comment", "it's \"a\" #\\n\nb", []Reading{BackticksCut}},
		{Unknown, "`pl`um", "`pl`um", []Reading{ExpansionKept}},
		{Unknown, "`plum", "`plum", []Reading{ExpansionKept}},
		{Unknown, `plum;`, "plum;", []Reading{RestKept}},
		{Unknown, `one B=two`, "one B=two", []Reading{RestKept}},
		{Unknown, `pl;um -Da=b`, "pl;um -Da=b", nil},
		{Unknown, `"one B=two;"`, "one B=two;", nil},
		{Compose, `one B=two;`, "one B=two;", nil},
		{Shell, `abc #123`, "abc", nil},
		{Shell, `"$B"`, "$B", []Reading{ExpansionKept}},
		{Compose, `"a\n$$b"`, "a\n$b", nil},
		{Compose, "`plum`", "`plum`", nil},
		{Systemd, `${B}`, "${B}", nil},
		{Docker, `${B} #c`, "${B} #c", nil},
	} {
		var readings []Reading
		got, err := Parse(c.dialect, []byte("A="+c.text+"\nZ=1\n"), func(key string, reading Reading) {
			if readings = append(readings, reading); key != "A" {
				t.Errorf("%q: a reading was reported for %s", c.text, key)
			}
		})
		if err != nil || plain(got)["A"] != c.want || !slices.Equal(readings, c.readings) {
			t.Errorf("%q in %q: got %q, %v, %v", c.text, c.dialect, plain(got), readings, err)
		}
	}
}
