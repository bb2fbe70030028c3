package render

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"text/template"

	"pgregory.net/rapid"

	"postern/internal/secret"
	"postern/internal/wire"
)

// fullTarget is as many bytes as a target may have, in count secrets from app/K0 on.
func fullTarget(count int, fill string) secret.Set {
	values := secret.Set{}
	for i := range count {
		size := wire.MaxTargetBytes / count
		values[fmt.Sprint("app/K", i)] = secret.New([]byte(strings.Repeat(fill, size/len(fill)+1)[:size]))
	}
	return values
}

func renderSet(format Format, text string, values secret.Set) ([]byte, error) {
	r, err := New(format, selectors("app/*"), text)
	if err != nil {
		return nil, err
	}
	files, err := r.Render(values)
	return files[""].Expose(), err
}

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// forever runs body with $v as one value and $f as the folder.
func forever(body string) string {
	return `{{$v := secret "app/K0"}}{{$f := secrets "app/*"}}{{range 1000000000000}}` + body + `{{end}}`
}

type runaway struct {
	name    string
	secrets int
	text    string
	want    safeError
}

func runaways() []runaway {
	const wide = `{{$v := printf "%1000000d" 1}}`
	all := []runaway{
		{"empty loop", 4, forever(``), errTooLong},
		{"nested loops", 4, `{{range 9999}}{{range 9999}}{{range 9999}}{{end}}{{end}}{{end}}`, errTooLong},
		{"deepest loops", 4, strings.Repeat(`{{range 9}}`, 200) + strings.Repeat(`{{end}}`, 200), errTooLong},
		{"long body", 4, forever(strings.Repeat(`{{if not 1}}{{end}}`, 5000)), errTooLong},
		{"continue", 4, forever(`{{continue}}`), errTooLong},
		{"nested folders", 4096, forever(`{{range $f}}{{end}}`), errTooLong},
		{"sorting", 4096, forever(`{{range $f}}{{break}}{{end}}`), errTooLong},
		{"secret", 4, forever(`{{if secret "app/K0"}}{{end}}`), errTooLong},
		{"secrets", 4096, forever(`{{if secrets "app/*"}}{{end}}`), errTooLong},
		{"folder as json", 4096, forever(`{{if json $f}}{{end}}`), errTooLong},
		{"folder printed", 4096, forever(`{{if print $f}}{{end}}`), errTooLong},
		{"comparison", 4, forever(`{{if eq $v (secret "app/K1")}}{{end}}`), errTooLong},
		{"piped comparison", 4, forever(`{{if secret "app/K1" | lt $v}}{{end}}`), errTooLong},
		{"assignment", 4, forever(`{{$v = $v}}`), errTooLong},
		{"variable search", 4, `{{$a := 1}}` + numbered(4000, `{{$b%d := 1}}`) + forever(`{{if $a}}{{end}}`), errTooLong},
		{"range assignment", 4, `{{$a := 1}}` + numbered(4000, `{{$b%d := 1}}`) + `{{range $a = 999999999}}{{end}}`, errTooLong},
		{"trim of spaces", 4, wide + `{{range 999999999}}{{if trim $v}}{{end}}{{end}}`, errTooLong},
		{"floats", 4, forever(`{{if printf "%.700f" 1e-300}}{{end}}`), errTooLong},
		{"quoting", 4, forever(`{{if printf "%q" $v}}{{end}}`), errTooLong},
		{"branching calls", 4, `{{define "a"}}{{if .}}{{template "a" slice . 1}}{{template "a" slice . 1}}{{end}}{{end}}` +
			`{{template "a" printf "%60d" 1}}`, errTooLong},
		{"endless calls", 4, `{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`, errTooDeep},
		{"calls in blocks", 4, `{{define "a"}}` + strings.Repeat(`{{range 1}}`, 190) + `{{template "a"}}` +
			strings.Repeat(`{{end}}`, 191) + `{{template "a"}}`, errTooDeep},
		{"output", 4, forever(`{{$v}}`), errTooLarge},
		{"text", 4, forever(strings.Repeat("x", 1000)), errTooLarge},
		{"doubling", 4, forever(`{{$v = print $v $v}}`), errTooMuch},
		{"doubling lines", 4, forever(`{{$v = println $v $v}}`), errTooMuch},
		{"doubling calls", 4, `{{define "a"}}{{template "a" print . .}}{{end}}{{template "a" "x"}}`, errTooMuch},
		{"many variables", 4, wide + numbered(99, `{{$v%d := print $v 1}}`), errTooMuch},
		{"many withs", 4, wide + strings.Repeat(`{{with print $v 1}}`, 99) + strings.Repeat(`{{end}}`, 99), errTooMuch},
		{"many arguments", 4, wide + `{{eq ""` + strings.Repeat(` (print $v 1)`, 99) + `}}`, errTooMuch},
		{"a variable a call", 4, `{{define "a"}}` + wide + `{{template "a"}}{{end}}{{template "a"}}`, errTooMuch},
		{"small variables", 4, `{{define "a"}}` + numbered(4000, `{{$b%d := 1}}`) + `{{template "a"}}{{end}}{{template "a"}}`, errTooLong},
		{"widths", 4, `{{printf "` + strings.Repeat("%999999d", 99) + `"` + strings.Repeat(" 1", 99) + `}}`, errTooMuch},
		{"star widths", 4, `{{printf "` + strings.Repeat("%*d", 99) + `"` + strings.Repeat(" -999999 1", 99) + `}}`, errTooMuch},
		{"repeats", 4, `{{secret "app/K0" | printf "` + strings.Repeat("%[1]s", 999) + `"}}`, errTooMuch},
		{"padded folder", 4096, `{{secrets "app/*" | printf "%99999s"}}`, errTooMuch},
		{"margins", 4, `{{$v := "\n"}}{{range 20}}{{$v = print $v $v}}{{end}}{{indent 100 $v}}`, errTooMuch},
	}
	for _, function := range []string{"hex", "base64", "json", "toml", "sh", "sql", "mysql", "js"} {
		all = append(all, runaway{"growing " + function, 4, forever(`{{$v = ` + function + ` $v}}`), ""})
	}
	for _, function := range []string{"html", "urlquery", "url", "xml", "indent 1", "base64"} {
		all = append(all, runaway{"repeated " + function, 4, forever(`{{if ` + function + ` $v}}{{end}}`), errTooLong})
	}
	return all
}

const awkwardFill = `hunter2'"\<`

func TestRunawayTemplateFails(t *testing.T) {
	targets := map[int]secret.Set{4: fullTarget(4, awkwardFill), 4096: fullTarget(4096, awkwardFill)}
	for _, c := range runaways() {
		t.Run(c.name, func(t *testing.T) {
			_, err := renderSet("", c.text, targets[c.secrets])
			got := fmt.Sprint(err)
			stopped := strings.HasSuffix(got, string(c.want))
			if c.want == "" {
				stopped = strings.HasSuffix(got, string(errTooMuch)) || strings.HasSuffix(got, string(errTooLong))
			}
			if !stopped || strings.Contains(got, "hunter") {
				t.Errorf("got %.200s, want %s", got, c.want)
			}
		})
	}
}

func TestLargeOrdinaryTemplatesRender(t *testing.T) {
	for _, c := range []struct {
		secrets int
		text    string
		least   int
	}{
		{4, `{{range 4}}{{range secrets "app/*"}}{{.}}{{end}}{{end}}`, maxOutput},
		{4, `{{range 2}}{{range secrets "app/*"}}{{. | trim | hex}}{{end}}{{end}}`, maxOutput},
		{4, `{{range 2}}{{range $v := secrets "app/*"}}{{$b := base64 $v}}{{printf "%q" $b | indent 2}}{{end}}{{end}}`, 10 << 20},
		{4096, `{{$all := secrets "app/*" | json}}{{$all | base64 | indent 2}}{{$all}}`, 10 << 20},
		{4096, `{{define "row"}}{{. | trim | base64 | json}}{{end}}{{range $k, $v := secrets "app/*"}}` +
			`{{if and (ne $k "X") (ne $v "")}}{{printf "%-20s" $k}}{{template "row" $v}}{{$v | sql}}{{end}}{{end}}`, 9 << 20},
		{4096, `{{$list := ""}}{{range $k, $_ := secrets "app/*"}}{{$list = printf "%s,%s" $list $k}}{{end}}{{$list}}`, 20_000},
		{4096, `{{range $k, $_ := secrets "app/*"}}{{index (secrets "app/*") $k}}{{secret (print "app/" $k)}}{{end}}`, 8 << 20},
		{4096, numbered(4096, "K%[1]d={{- secret \"app/K%[1]d\" | trim | systemd -}}\n"), 4 << 20},
		{4096, numbered(4096, `{{$v%[1]d := secret "app/K%[1]d"}}{{$v%[1]d}}`), 4 << 20},
	} {
		if file, err := renderSet("", c.text, fullTarget(c.secrets, awkwardFill)); err != nil || len(file) < c.least {
			t.Errorf("%.150s: %d bytes, %v", c.text, len(file), err)
		}
	}
}

// peakMemory is the most that a collection found alive while work ran. It
// collects all the time, since otherwise it would see little.
func peakMemory(work func()) uint64 {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	live := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before, done := live(), make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for peak := before; ; {
		select {
		case <-done:
			return peak - before
		default:
			peak = max(peak, live())
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	for _, c := range []struct {
		format     Format
		fill, text string
	}{
		{JSON, "\x01", ""},
		{Shell, "'", ""},
		{Template, "x", `{{range 4}}{{range secrets "app/*"}}{{.}}{{end}}{{end}}`},
		{Template, "\x01xxxxx", `{{secrets "app/*" | json}}`},
		{Template, "\x01", `{{secrets "app/*" | json}}`},
		{Template, "x", forever(`{{$v = print $v $v}}`)},
		{Template, "x", forever(`{{$v = hex $v}}`)},
		{Template, "x", `{{$v := secret "app/K0"}}` + numbered(99, `{{$v%d := slice (print $v 1) 0 1}}`)},
	} {
		// What is allocated during a collection counts as alive, hence the margin over 40 MiB.
		peak := peakMemory(func() { _, _ = renderSet(c.format, c.text, fullTarget(4, c.fill)) })
		t.Logf("%s %.60s: %.1f MiB", c.format, c.text, float64(peak)/(1<<20))
		if peak > 48<<20 {
			t.Errorf("%s %.80s: %d MiB", c.format, c.text, peak>>20)
		}
	}
}

func TestJSONIsSizedExactly(t *testing.T) {
	file, err := renderSet(JSON, "", fullTarget(4, "\x01\"\n\u2028é"))
	if err != nil || cap(file) != len(file) {
		t.Errorf("%d bytes in a buffer of %d, %v", len(file), cap(file), err)
	}
}

func TestLongTextIsConvertedAsIfWhole(t *testing.T) {
	for shift := range 4 {
		text := strings.Repeat("x", shift) + strings.Repeat("🔑", pieceSize/2) + "'\"<\u2028"
		for function, want := range map[string]string{
			"json":     string(appendQuoted(nil, []byte(text))),
			"sh":       "'" + strings.ReplaceAll(text, "'", `'\''`) + "'",
			"sql":      "'" + strings.ReplaceAll(text, "'", "''") + "'",
			"hex":      hex.EncodeToString([]byte(text)),
			"base64":   base64.StdEncoding.EncodeToString([]byte(text)),
			"html":     template.HTMLEscapeString(text),
			"js":       template.JSEscapeString(text),
			"urlquery": url.QueryEscape(text),
		} {
			got, err := render(t, "", "", `{{secret "a/A" | `+function+`}}`, map[string]string{"a/A": text})
			if err != nil || got[""] != want {
				t.Errorf("%s, shifted by %d: %d bytes for %d, %v", function, shift, len(got[""]), len(want), err)
			}
		}
	}
}

func TestMeteringChangesNoOutput(t *testing.T) {
	for _, text := range []string{
		`{{1}} {{1.5}} {{true}} {{'a'}} {{2i}} {{print 1 2 "a" nil}} {{println "a" 1}} {{html 1 "<"}} {{js "'"}}`,
		`{{$a := 1}}{{range $i := 5}}{{if eq $i 1}}{{continue}}{{else if gt $i 3}}{{break}}{{end}}{{$a = $i}}{{end}}{{$a}}`,
		`{{$a := 0}}{{range $a = 3}}{{.}}{{else}}none{{end}}{{$a}}{{range 0}}{{else}}none{{end}}`,
		`{{with $a := ""}}{{else with $b := "b"}}{{.}}{{$a}}{{$b}}{{end}}{{print ($c := "c")}}{{$c}}`,
		`{{define "a"}}{{if .}}{{template "a" slice . 1}}{{.}}{{end}}{{end}}{{template "a" "abc"}}{{block "b" 1}}{{$}}{{end}}`,
		`{{"a" | eq "b" "a"}} {{1 | lt 2}} {{and 1 0}} {{or "" "x"}} {{eq true (not false)}} {{len "abc"}} {{ne 1.5 2.5}}`,
		`{{printf "%[2]*[1]d|%-4s|%x|%T|%%|%!" 1 3 "a" "b"}} {{- /* }} {{if */ -}} {{"}}{{if"}}`,
	} {
		var want strings.Builder
		if err := template.Must(template.New("").Parse(text)).Execute(&want, nil); err != nil {
			t.Fatal(err)
		}
		if got, err := render(t, "", "app/*", text, fleet); err != nil || got[""] != want.String() {
			t.Errorf("%s: got %q, %v; want %q", text, got[""], err, want.String())
		}
	}
}

func TestPrintfNeverWritesMoreThanItPaidFor(t *testing.T) {
	parts := rapid.SampledFrom(strings.Split("%,%,%,%,[1],[2],[,],*,.,#, ,+,0,9,5000,s,d,x,q,v,f,b,U,T,p,é", ","))
	values := rapid.SampledFrom([]any{
		strings.Repeat("\x00", 3000), "", -7000, 1 << 30, 1e308, complex(1e308, 1e308), true, nil, folder{"a": "\xff", "b": ""},
	})
	rapid.Check(t, func(rt *rapid.T) {
		format := strings.Join(rapid.SliceOfN(parts, 0, 20).Draw(rt, "format"), "")
		args := rapid.SliceOfN(values, 0, 4).Draw(rt, "args")
		size := len(fmt.Sprintf(format, args...))
		r := &run{budget: budget{kept: maxMemory - size + 1}}
		if _, err := r.printf(format, args...); err == nil {
			rt.Errorf("%d bytes were written with room for fewer", size)
		}
	})
}

func TestCostlyTextIsNotParsed(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("x", maxText+1):                     "larger than 4 MiB",
		"\n" + strings.Repeat("{{if 1}}", 201):             "line 2: blocks, brackets",
		strings.Repeat("{{-\twith.A}}", 201):               "nested",
		"{{if 1}}" + strings.Repeat("{{else if 1}}", 200):  "nested",
		strings.Repeat(`{{range "{{end}}"}}`, 201):         "nested",
		strings.Repeat(`{{if 1}}{{/* }}{{end}} */}}`, 201): "nested",
		"{{" + strings.Repeat("(", 201):                    "nested",
		strings.Repeat("{{1}}", maxWords):                  "40,000 words",
		"{{print" + strings.Repeat(" 1", maxWords) + "}}":  "40,000 words",
		strings.Repeat("{{$a:=1}}", maxVariables+1):        "5,000 variables",
		"{{$" + strings.Repeat("a", 300) + " := 1}}":       "300 bytes",
		"{{_pop}}": "not defined",
	} {
		if _, err := New("", selectors("app/*"), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %s", text, err, want)
		}
	}
	closed := strings.Repeat(`if ( {{if (1)}}{{else if "{{if ("}}{{end}}`, 1000)
	if _, err := New("", selectors("app/*"), closed); err != nil {
		t.Error(err)
	}
}
