package render

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"maps"
	"net/url"
	"slices"
	"strings"
	"text/template"
	"unicode/utf8"

	"postern/internal/envfile"
)

// functions never alter a value silently: what a syntax cannot hold is an error.
// Those for a syntax that has quotes add the quotes. Each builtin that makes
// text is replaced by one that pays for it.
func (r *run) functions() template.FuncMap {
	return template.FuncMap{
		"secret":  r.secret,
		"secrets": r.secrets,

		"json":    r.quoteJSON,
		"yaml":    r.quoteJSON,
		"toml":    r.escaping(jsonString),
		"sh":      r.escaping(escaper{`'`, quoteEnv(envfile.Shell)}),
		"systemd": r.whole(quoteEnv(envfile.Systemd)),
		"compose": r.whole(quoteEnv(envfile.Compose)),
		"sql":     r.escaping(sqlString),
		"mysql":   r.escaping(mysqlString),
		"xml":     r.escaping(escaper{escape: escapeXML}),
		"url":     r.escaping(unquoted(escapeURL)),

		"base64":       r.encodeBase64,
		"base64decode": r.whole(decodeBase64),
		"hex":          r.escaping(unquoted(func(text string) string { return hex.EncodeToString([]byte(text)) })),
		"trim":         r.trim,
		"indent":       r.indent,

		"print":    r.print,
		"println":  r.println,
		"printf":   r.printf,
		"html":     r.escapingAny(unquoted(template.HTMLEscapeString)),
		"js":       r.escapingAny(escaper{escape: r.escapeJS}),
		"urlquery": r.escapingAny(unquoted(url.QueryEscape)),

		"index":    index,
		"required": required,
	}
}

var (
	jsonString  = escaper{`"`, quote}
	sqlString   = escaper{`'`, quoteSQL(strings.NewReplacer(`'`, `''`))}
	mysqlString = escaper{`'`, quoteSQL(strings.NewReplacer(`'`, `''`, `\`, `\\`))}
)

func unquoted(escape func(string) string) escaper {
	return escaper{escape: func(text string) (string, error) { return escape(text), nil }}
}

func (r *run) escaping(e escaper) func(string) (string, error) {
	return func(text string) (string, error) {
		return r.build(func(out *builder) { out.addEscaped(e, text) })
	}
}

// escapingAny takes what print takes, as the builtin escapers do.
func (r *run) escapingAny(e escaper) func(...any) (string, error) {
	return func(args ...any) (string, error) {
		text, err := r.print(args...)
		if err != nil {
			return "", err
		}
		return r.escaping(e)(text)
	}
}

// whole pays for a function that must see all of its text at once, and copies
// it a few times.
func (r *run) whole(convert func(string) (string, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		if err := r.afford(stepsPerCall+len(text)/scannedPerStep, 4*len(text)); err != nil {
			return "", err
		}
		text, err := convert(text)
		return r.result(text), err
	}
}

func quote(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", safeError("JSON, YAML and TOML cannot hold bytes that are not UTF-8; use base64")
	}
	return string(appendQuoted(make([]byte, 0, len(text)+2), []byte(text))), nil
}

// quoteJSON writes a string, or a folder as an object on one line.
func (r *run) quoteJSON(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return r.escaping(jsonString)(value)
	case folder:
		if err := r.spend(len(value) * stepsPerMember); err != nil {
			return "", err
		}
		keys := slices.Sorted(maps.Keys(value))
		return r.build(func(out *builder) {
			out.add("{")
			for i, key := range keys {
				if i > 0 {
					out.add(", ")
				}
				out.add(`"` + key + `": `)
				out.addEscaped(jsonString, value[key])
			}
			out.add("}")
		})
	default:
		return "", safeError("json and yaml take text or a folder")
	}
}

func quoteEnv(d envfile.Dialect) func(string) (string, error) {
	return func(text string) (string, error) {
		quoted, err := envfile.Quote(d, []byte(text))
		if err != nil {
			return "", safeError(err.Error())
		}
		return string(quoted), nil
	}
}

func quoteSQL(escapes *strings.Replacer) func(string) (string, error) {
	return func(text string) (string, error) {
		// A client may take a quote for the rest of a broken character, and so end the string early.
		if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
			return "", safeError("an SQL string cannot hold a NUL byte, or bytes that are not UTF-8; use hex")
		}
		return "'" + escapes.Replace(text) + "'", nil
	}
}

func escapeXML(text string) (string, error) {
	var out strings.Builder
	err := xml.EscapeText(&out, []byte(text))
	// EscapeText puts U+FFFD for whatever XML cannot hold.
	if err != nil || strings.Count(out.String(), "\uFFFD") != strings.Count(text, "\uFFFD") {
		return "", safeError("XML cannot hold control characters or bytes that are not UTF-8; use base64")
	}
	return out.String(), nil
}

// escapeJS pays extra for each escape, which text/template writes slowly.
func (r *run) escapeJS(text string) (string, error) {
	escaped := template.JSEscapeString(text)
	return escaped, r.spend((len(escaped) - len(text)) / 4)
}

// escapeURL is safe in every part of a URL. The "+" that urlquery writes for a
// space means one only in a query.
func escapeURL(text string) string {
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}

func (r *run) encodeBase64(text string) (string, error) {
	const whole = pieceSize / 3 * 3 // so that only the last piece is padded
	return r.build(func(out *builder) {
		for at := 0; at < len(text); at += whole {
			out.add(base64.StdEncoding.EncodeToString([]byte(text[at:min(at+whole, len(text))])))
		}
	})
}

var standardAlphabet = strings.NewReplacer("-", "+", "_", "/")

// decodeBase64 takes either alphabet, with or without padding and line breaks.
func decodeBase64(text string) (string, error) {
	text = standardAlphabet.Replace(strings.TrimRight(strings.TrimSpace(text), "="))
	decoded, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return "", safeError("base64decode was given text that is not base64")
	}
	return string(decoded), nil
}

func (r *run) trim(text string) (string, error) {
	trimmed := strings.TrimSpace(text)
	return trimmed, r.spend((len(text) - len(trimmed)) / scannedPerStep)
}

// indent puts spaces before each line.
func (r *run) indent(spaces int, text string) (string, error) {
	if spaces < 0 || spaces > 100 {
		return "", safeError("indent takes from 0 to 100 spaces")
	}
	// YAML ends a line at these too, so what follows would stand outside the block.
	if strings.Count(text, "\r") != strings.Count(text, "\r\n") ||
		strings.Contains(text, "\u0085") || strings.Contains(text, "\u2028") || strings.Contains(text, "\u2029") {
		return "", safeError("indent takes only lines that end in LF or CRLF; use yaml")
	}
	margin := strings.Repeat(" ", spaces)
	return r.build(func(out *builder) {
		for line := range strings.Lines(text) {
			if out.err != nil {
				return
			}
			out.add(margin)
			out.add(line)
		}
	})
}

// index replaces the builtin, which gives "" for a missing key.
func index(from folder, key string) (string, error) {
	value, ok := from[key]
	if !ok {
		return "", safeError("the folder has no secret with that key")
	}
	return value, nil
}

func required(dot any) (any, error) {
	if dot == nil {
		return nil, safeError(`"." holds nothing here; write secret "app/NAME"`)
	}
	return dot, nil
}
