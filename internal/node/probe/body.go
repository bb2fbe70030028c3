package probe

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
)

const (
	// maxBody is how much of a body, once it is unpacked, is searched for the expected text.
	maxBody = 1 << 20
	// headSize is how far into a page its character set may be declared.
	headSize = 1024
)

var errLacksText = down("the body lacks the expected text")

// findText searches a response for text, both in UTF-8 and in the character set that the page declares.
func findText(response *http.Response, text string) error {
	body, err := unpack(response)
	if err != nil {
		return err
	}
	body = io.LimitReader(body, maxBody)
	// The head is searched as it arrives, since a stream may send little and never end.
	var head bytes.Buffer
	err = search(io.TeeReader(io.LimitReader(body, headSize), &head), []byte(text))
	if !errors.Is(err, errLacksText) {
		return err
	}
	encoded, known := encodeText(text, charsetOf(response.Header, head.Bytes()))
	err = search(io.MultiReader(&head, body), []byte(text), encoded)
	if errors.Is(err, errLacksText) && !known {
		return unmeasured("the body is in a character set that checks cannot read: keep expect_body to ASCII")
	}
	return err
}

// unpack undoes Content-Encoding, which some servers apply unasked.
func unpack(response *http.Response) (body io.Reader, err error) {
	const maxCodings = 2
	codings := strings.Fields(strings.ReplaceAll(strings.Join(response.Header.Values("Content-Encoding"), " "), ",", " "))
	if len(codings) > maxCodings {
		return nil, errProtocol
	}
	body = response.Body
	for _, coding := range slices.Backward(codings) {
		switch strings.ToLower(coding) {
		case "gzip", "x-gzip":
			body, err = gzip.NewReader(body)
		case "deflate":
			body, err = inflate(body)
		case "br", "zstd", "compress", "x-compress":
			err = unmeasured("the body is compressed with " + strings.ToLower(coding) + ", which checks cannot read")
		default: // browsers ignore the rest, such as "identity" or a misplaced "UTF-8"
		}
		if errors.Is(err, io.EOF) {
			return nil, errLacksText
		}
		if err != nil {
			return nil, err
		}
	}
	return body, nil
}

// inflate reads "deflate", which servers send both with and without its zlib header.
func inflate(body io.Reader) (io.Reader, error) {
	const zlibMethod = 8
	buffered := bufio.NewReader(body)
	start, err := buffered.Peek(1)
	if err != nil {
		return nil, err
	}
	if start[0]&0x0f == zlibMethod {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

var declaredCharset = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w:.-]+)`)
})

// charsetOf finds a page's character set as browsers do, with the same default.
func charsetOf(header http.Header, head []byte) string {
	_, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	declared := declaredCharset().FindSubmatch(head)
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		return "utf-16le"
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		return "utf-16be"
	case parameters["charset"] != "":
		return parameters["charset"]
	case declared != nil:
		return string(declared[1])
	default:
		return "windows-1252"
	}
}

// encodeText returns text in charset, or unchanged if it cannot be encoded. known is false
// if a page could contain the text as other bytes, so that not finding it proves nothing.
func encodeText(text, charset string) (encoded []byte, known bool) {
	encoding, err := htmlindex.Get(charset)
	name, _ := htmlindex.Name(encoding)
	// In ISO-2022 a letter's bytes depend on what came before. The index reads only the Japanese one.
	if err != nil || name == "iso-2022-jp" || name == "replacement" {
		return []byte(text), utf8.RuneCountInString(text) == len(text)
	}
	if encoded, err = encoding.NewEncoder().Bytes([]byte(text)); err != nil {
		return []byte(text), true
	}
	return encoded, true
}

// search reads until it has seen one of the texts, keeping only enough to match across reads.
func search(body io.Reader, texts ...[]byte) error {
	longest := len(slices.MaxFunc(texts, func(a, b []byte) int { return len(a) - len(b) }))
	window := make([]byte, longest+4096)
	for kept := 0; ; {
		n, err := body.Read(window[kept:])
		seen := window[:kept+n]
		switch {
		case slices.ContainsFunc(texts, func(text []byte) bool { return bytes.Contains(seen, text) }):
			return nil
		case errors.Is(err, io.EOF):
			return errLacksText
		case err != nil:
			return err
		}
		kept = copy(window, seen[max(0, len(seen)-longest):])
	}
}
