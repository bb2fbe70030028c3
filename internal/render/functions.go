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

// functions never alter a value silently: what a syntax cannot hold is a fault.
// Those for a syntax that has quotes add the quotes.
var functions = template.FuncMap{
	"json":    quoteJSON,
	"yaml":    quoteJSON,
	"toml":    quote,
	"sh":      quoteEnv(envfile.Shell),
	"systemd": quoteEnv(envfile.Systemd),
	"compose": quoteEnv(envfile.Compose),
	"sql":     quoteSQL(strings.NewReplacer(`'`, `''`)),
	"mysql":   quoteSQL(strings.NewReplacer(`'`, `''`, `\`, `\\`)),
	"xml":     escapeXML,
	"url":     escapeURL,

	"base64":       func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
	"base64decode": decodeBase64,
	"hex":          func(text string) string { return hex.EncodeToString([]byte(text)) },
	"trim":         strings.TrimSpace,
	"indent":       indent,

	"index":    index,
	"required": required,
}

func quote(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", fault("JSON, YAML and TOML cannot hold bytes that are not UTF-8; use base64")
	}
	var out buffer
	out.addQuoted([]byte(text))
	return string(out), nil
}

// quoteJSON writes a string, or a folder as an object on one line.
func quoteJSON(value any) (string, error) {
	switch value := value.(type) {
	case string:
		return quote(value)
	case map[string]string:
		var members []string
		for _, key := range slices.Sorted(maps.Keys(value)) {
			quoted, err := quote(value[key])
			if err != nil {
				return "", err
			}
			members = append(members, `"`+key+`": `+quoted)
		}
		return "{" + strings.Join(members, ", ") + "}", nil
	default:
		return "", fault("json and yaml take text or a folder")
	}
}

func quoteEnv(d envfile.Dialect) func(string) (string, error) {
	return func(text string) (string, error) {
		quoted, err := envfile.Quote(d, []byte(text))
		if err != nil {
			return "", fault(err.Error())
		}
		return string(quoted), nil
	}
}

func quoteSQL(escapes *strings.Replacer) func(string) (string, error) {
	return func(text string) (string, error) {
		// A client may take a quote for the rest of a broken character, and so end the string early.
		if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
			return "", fault("an SQL string cannot hold a NUL byte, or bytes that are not UTF-8; use hex")
		}
		return "'" + escapes.Replace(text) + "'", nil
	}
}

func escapeXML(text string) (string, error) {
	var out strings.Builder
	err := xml.EscapeText(&out, []byte(text))
	// EscapeText puts U+FFFD for whatever XML cannot hold.
	if err != nil || strings.Count(out.String(), "\uFFFD") != strings.Count(text, "\uFFFD") {
		return "", fault("XML cannot hold control characters or bytes that are not UTF-8; use base64")
	}
	return out.String(), nil
}

// escapeURL is safe in every part of a URL. The "+" that urlquery writes for a
// space means one only in a query.
func escapeURL(text string) string {
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
}

// decodeBase64 takes either alphabet, with or without padding and line breaks.
func decodeBase64(text string) (string, error) {
	text = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(strings.TrimSpace(text), "="))
	decoded, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return "", fault("base64decode was given text that is not base64")
	}
	return string(decoded), nil
}

// indent puts spaces before each line.
func indent(spaces int, text string) (string, error) {
	if spaces < 0 || spaces > 100 {
		return "", fault("indent takes from 0 to 100 spaces")
	}
	// YAML ends a line at these too, so what follows would stand outside the block.
	if strings.ContainsAny(strings.ReplaceAll(text, "\r\n", "\n"), "\r\u0085\u2028\u2029") {
		return "", fault("indent takes only lines that end in LF or CRLF; use yaml")
	}
	var out strings.Builder
	margin := strings.Repeat(" ", spaces)
	for line := range strings.Lines(text) {
		if out.Len() > maxOutput {
			return "", errTooLarge
		}
		out.WriteString(margin + line)
	}
	return out.String(), nil
}

// index replaces the builtin, which gives "" for a missing key.
func index(folder map[string]string, key string) (string, error) {
	value, ok := folder[key]
	if !ok {
		return "", fault("the folder has no secret with that key")
	}
	return value, nil
}

func required(dot any) (any, error) {
	if dot == nil {
		return nil, fault(`"." holds nothing here; write secret "app/NAME"`)
	}
	return dot, nil
}
