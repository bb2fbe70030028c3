// Package fastjson reads and writes the same JSON as encoding/json, several times
// faster. It is for messages that can be large: encoding/json scans each byte of
// a value in base64 many times over.
package fastjson

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// With encoding/json's way of reporting errors, all input would be scanned twice.
var (
	options       = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	strictOptions = json.JoinOptions(options, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(false),
		jsontext.AllowDuplicateNames(false))
)

// Marshal encodes value.
func Marshal(value any) ([]byte, error) { return json.Marshal(value, options) }

// Unmarshal decodes data, and skips the fields that into does not have. Its error may quote data.
func Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into, options) }

// ErrUnknownField is UnmarshalStrict's error for a field that into does not have.
var ErrUnknownField = json.ErrUnknownName

// UnmarshalStrict is Unmarshal that refuses such a field, and a name that an object has twice.
func UnmarshalStrict(data []byte, into any) error { return json.Unmarshal(data, into, strictOptions) }

// Explain says what UnmarshalStrict has found wrong. Unlike the error, it quotes none of the input.
func Explain(err error) string {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	semantic, isSemantic := errors.AsType[*json.SemanticError](err)
	switch {
	case errors.Is(err, ErrUnknownField):
		return "it has an unknown field"
	case errors.Is(err, jsontext.ErrDuplicateName):
		return "an object has the same name twice"
	case isSyntax:
		return fmt.Sprintf("it is not JSON, at byte %d", syntax.ByteOffset)
	case !isSemantic:
		return "it cannot be decoded"
	}
	if _, isBase64 := errors.AsType[base64.CorruptInputError](err); isBase64 {
		return fmt.Sprintf("the value near byte %d is not base64 with padding", semantic.ByteOffset)
	}
	return fmt.Sprintf("the value near byte %d has the wrong type or form", semantic.ByteOffset)
}

// WriteLine writes value and a newline, or nothing if value cannot be encoded.
func WriteLine(w io.Writer, value any) error {
	data, err := Marshal(value)
	if err != nil {
		return err
	}
	_, err = w.Write(append(data, '\n'))
	return err
}

// Decoder reads one value after another.
type Decoder struct{ text *jsontext.Decoder }

// NewDecoder makes a Decoder.
func NewDecoder(r io.Reader) Decoder { return Decoder{jsontext.NewDecoder(r, options)} }

// Next decodes the next value. It returns false at the end of the input, unless that cuts a value short.
func (d Decoder) Next(into any) (found bool, err error) {
	value, err := d.text.ReadValue()
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, Unmarshal(value, into)
}
