package importer

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"postern/internal/wire"
)

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestEachFormatTakesALargeVault(t *testing.T) {
	const infisical = `{"workspace":"w","key":"K%d","type":"shared","_id":"i","secretPath":"/","tags":[{"slug":"a"}],"value":"v","comment":""},`
	for _, c := range []struct{ start, entry, end, last string }{
		{"", "# a=b\nK%d=v\n", "Z=v", "K99998"},
		{"", "# service\ns%d:\n  production:\n    PASSWORD: v # rotated\n\n", "Z: v", "s99998/production/PASSWORD"},
		{"{", `"s%d": {"PASSWORD": "v"},`, `"Z": "v"}`, "s99998/PASSWORD"},
		{"[", infisical, `{"key":"Z","value":"v"}]`, "K99998"},
	} {
		text := c.start + numbered(100_000, c.entry)
		values, err := Read("-", "", strings.NewReader(text+c.end))
		if err != nil || len(values) != 100_001 || string(values[c.last].Expose()) != "v" {
			t.Errorf("%q: got %d values, %v", c.entry, len(values), err)
		}
	}
}

func TestLongValuesAreNotTakenForEntries(t *testing.T) {
	words, list := strings.Repeat("a, b ", wire.MaxValue/5)+"c", strings.Repeat("- a\n", wire.MaxValue/4)
	text := numbered(4, "plain%d: "+words+"\nquoted%[1]d: '"+words+"'\nblock%[1]d: |\n"+strings.ReplaceAll(list, "- ", " - "))
	values, err := Read("-", "", strings.NewReader(text))
	if err != nil || string(values["plain3"].Expose()) != words || string(values["quoted3"].Expose()) != words || string(values["block3"].Expose()) != list {
		t.Errorf("got %d values, %v", len(values), err)
	}
}

func TestFarTooManyEntriesAreRefusedUnparsed(t *testing.T) {
	for _, text := range []string{
		"a:\n" + strings.Repeat("-\n", 6<<20),
		"a: [" + strings.Repeat("x,", 6<<20) + "]",
		`{"a": [` + strings.Repeat("1,", 6<<20) + "1]}",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		refuse(t, "; split it", "-", "", text)
		runtime.ReadMemStats(&after)
		if taken := (after.TotalAlloc - before.TotalAlloc) >> 20; taken > 512 {
			t.Errorf("%.20q: the refusal allocated %d MiB", text, taken)
		}
	}
}

func TestBinaryValueMayBeWrappedAndSpaced(t *testing.T) {
	expect(t, map[string]string{"a": "hello"}, "-", "", "a: !!binary |\n  aG Vs\n  bG8=\n")
}

func TestLinesAreCountedPastSkippedFields(t *testing.T) {
	refuse(t, "line 4: the value is null", "-", "", "[{\"tags\": [\n\"hunter2\"\n],\n\"key\": \"A\", \"value\": null}]")
}
