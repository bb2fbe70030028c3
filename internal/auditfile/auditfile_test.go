package auditfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postern/internal/wire"
)

// textOf returns an archive of some rows of one log, whose rows after fork differ from the usual ones.
func textOf(after, through, fork uint64) (text string, head wire.Digest) {
	header := Header{After: after, Through: through}
	var rows []byte
	for seq := uint64(1); seq <= through; seq++ {
		row := fmt.Appendf(nil, `{"actor":"user%d","forked":%t}`, seq, seq > fork)
		head = RowHash(head, seq, row)
		if seq == after {
			header.Previous = head
		}
		if seq > after {
			rows = AppendRow(rows, seq, head[:], row)
		}
	}
	line, _ := header.Line()
	return string(line) + string(rows), head
}

func TestVerify(t *testing.T) {
	part := func(after, through uint64) string {
		text, _ := textOf(after, through, 99)
		return text
	}
	forked, _ := textOf(3, 9, 4)
	whole, head := textOf(0, 9, 99)
	_, earlier := textOf(0, 5, 99)
	lines := strings.SplitAfter(whole, "\n")
	for name, c := range map[string]struct {
		files []string
		want  string
	}{
		"one":             {[]string{whole}, ""},
		"out of order":    {[]string{part(6, 9), part(0, 3), part(3, 6)}, ""},
		"oldest deleted":  {[]string{part(3, 9)}, ""},
		"archived again":  {[]string{part(0, 3), part(3, 9), part(3, 6), part(3, 9)}, ""},
		"saved with CRLF": {[]string{strings.ReplaceAll(whole, "\n", "\r\n")}, ""},
		"one missing":     {[]string{part(0, 3), part(6, 9)}, "rows 4 to 6 is missing"},
		"forked":          {[]string{part(3, 6), forked}, "does not go on from row 6"},
		"changed":         {[]string{strings.Replace(whole, "user4", "userX", 1)}, "row 4 is missing or was changed"},
		"renumbered":      {[]string{strings.Replace(whole, `"seq":4`, `"seq":7`, 1)}, "row 4 is missing or was changed"},
		"row taken out":   {[]string{strings.Replace(whole, lines[2], "", 1)}, "row 2 is missing or was changed"},
		"cut short":       {[]string{strings.TrimSuffix(whole, lines[9])}, "the rows after 8 are missing"},
		"added to":        {[]string{whole + lines[1]}, "after its last row"},
		"empty":           {[]string{""}, "is not an archive"},
		"no header":       {[]string{strings.TrimPrefix(whole, lines[0])}, "is not an archive"},
		"newer":           {[]string{strings.Replace(whole, `archive":1`, `archive":2`, 1)}, "upgrade it"},
	} {
		var paths []string
		for _, text := range c.files {
			paths = append(paths, filepath.Join(t.TempDir(), "archive"))
			if err := os.WriteFile(paths[len(paths)-1], []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		span, err := Verify(paths, earlier)
		switch {
		case c.want == "" && (err != nil || span.Through != 9 || span.Head != head || !span.HoldsEarlier):
			t.Errorf("%s: got %+v, %v", name, span, err)
		case c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)):
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestSaveKeepsOnlyAWholeFileAndReplacesNone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "archive")
	whole, _ := textOf(0, 9, 99)
	save := func(text string, failure error) error {
		_, err := Save(path, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, failure)
		})
		return err
	}
	if save(whole, io.ErrUnexpectedEOF) == nil || save(whole[:len(whole)/2], nil) == nil {
		t.Fatal("a broken archive was saved")
	}
	if err := save(whole, nil); err != nil {
		t.Fatal(err)
	}
	other, _ := textOf(9, 12, 99)
	err := save(other, nil)
	if kept, _ := os.ReadFile(path); err == nil || string(kept) != whole {
		t.Errorf("saving over an archive gives %v, and leaves %q", err, kept)
	}
}
