// Package tomlfile reads a configuration file and its drop-ins strictly. Start at [Decode].
//
// BurntSushi/toml does the parsing, but its decoder ignores the case of keys,
// knows only the line of a key's last use and quotes values in its errors, so
// the assignment to fields, the lines and the wording are done here. Its cost
// can grow much faster than a file does, so a file is measured first.
package tomlfile

import (
	"errors"
	"reflect"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode decodes a config's main file and its drop-ins into the struct that into points
// to, whose fields with a toml tag are the only keys allowed. Fields that no file mentions
// keep their values. Lists of tables add up, and any other key may be given once.
//
// It joins one [Error] for each file at fault. They quote no value, unless a field's own
// UnmarshalText or UnmarshalTOML does.
func Decode(sources []Source, into any) (*File, error) {
	f := &File{setIn: map[string]*part{}, runs: map[string][]run{}}
	root := reflect.ValueOf(into).Elem()
	var problems []error
	for _, source := range sources {
		table, lines, err := parseText(source)
		if err == nil {
			p := &part{source.Path, lines}
			f.parts = append(f.parts, p)
			err = decoder{p, f, root.Type()}.assign(root, table, nil)
		}
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return f, nil
}

func parseText(source Source) (table map[string]any, _ lineIndex, _ error) {
	if source.Err != nil {
		return nil, nil, source.Err
	}
	if len(source.Data) > maxSize {
		return nil, nil, &Error{Path: source.Path, Err: errSize}
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(source.Data))
	if err != nil {
		return nil, nil, &Error{Path: source.Path, Err: err}
	}
	// Otherwise a multi-line string would depend on the editor that saved it.
	text = strings.ReplaceAll(text, "\r\n", "\n")

	if strings.Count(text, "\n") > maxLines {
		return nil, nil, &Error{Path: source.Path, Err: errLines}
	}

	x := newIndexer(text)
	fault := x.walk()
	if errors.Is(fault, errSyntax) {
		// The parser gets enough to name the fault, and little that was not measured.
		text = text[:len(text)-len(x.rest)+min(len(x.rest), maxBare)]
	} else if fault != nil {
		return nil, nil, &Error{source.Path, x.line, fault}
	}
	if _, err := toml.Decode(text, &table); err != nil {
		syntax, _ := errors.AsType[toml.ParseError](err)
		return nil, nil, &Error{source.Path, max(syntax.Position.Line, 1), errors.New(explain(syntax.Message))}
	}
	if fault != nil {
		return nil, nil, &Error{source.Path, x.line, fault}
	}
	return table, x.lines, nil
}

// causes rewords the parser's messages, most of which quote what they met.
var causes = []struct{ sign, cause string }{
	{"Key '", "this key or table is already defined; repeated tables take double brackets, as in [[name]]"},
	{"files cannot contain NULL", "the file is not UTF-8 text; save it as UTF-8"},
	{"invalid UTF-8", "the file is not UTF-8 text; save it as UTF-8"},
	{"control characters: '0x0d'", "a carriage return stands alone; save the file with LF or CRLF line endings"},
	{`\u00a0`, "there is a no-break space, as pasted from a web page; type a plain one"},
	{"TOML files cannot contain control", "a control character is not allowed here"},
	{"cannot have leading zeroes", `a number cannot start with 0; put it in quotes`},
	{"strings cannot contain newlines", `a string lacks its closing quote; one of several lines goes between '''`},
	{"unexpected EOF; expected value", "a value is missing after ="},
	{`expected value but found '\n'`, "a value is missing after ="},
	{"expected '.' or '='", "expected key = value"},
	{"expected key separator", "expected key = value"},
	{"unexpected EOF", "the file ends inside a string, list or table"},
	{"invalid escape", "a backslash starts an escape in double quotes; double it, or use single quotes"},
	{"hexadecimal digits after", "a backslash starts an escape in double quotes; double it, or use single quotes"},
	{"array terminator", "a list lacks a comma or its closing ]"},
	{"inline table terminator", "a table lacks a comma or its closing }"},
	{"unexpected comma", "there is a comma too many"},
	{"table name", "expected a table's name, as in [name] or [[name]]"},
	{"table array name", "expected a table's name, as in [name] or [[name]]"},
	{"top-level item to end", "unexpected text after the value; " +
		"text and durations go in straight quotes, and comments start with #"},
	{"out of range", "the number is too large"},
	{"expected value", "expected a value; text goes in straight quotes, and true and false are lower-case"},
	{"Invalid float", "this is not a number; text and addresses go in quotes"},
}

func explain(message string) string {
	for _, c := range causes {
		if strings.Contains(message, c.sign) {
			return c.cause
		}
	}
	return errSyntax.Error()
}
