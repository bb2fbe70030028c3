package probe

import (
	"bufio"
	"io"
	"strconv"
	"strings"

	"github.com/gomodule/redigo/redis"
)

// redisSession reads replies itself, since redigo allocates whatever length the server claims.
type redisSession struct {
	to   redis.Conn
	from *bufio.Reader
}

func (s redisSession) Ask(words ...string) ([][]string, error) {
	args := make([]any, len(words)-1)
	for i, word := range words[1:] {
		args[i] = word
	}
	_ = s.to.Send(words[0], args...) // Flush reports it
	if err := s.to.Flush(); err != nil {
		return nil, err
	}
	const deepest = 8
	return s.read(deepest)
}

// read returns one row for a single value, none for a nil, and one for each element of an array.
// Nested arrays are flattened into their element's row.
func (s redisSession) read(depth int) (rows [][]string, err error) {
	line, err := s.from.ReadString('\n')
	if err != nil {
		return nil, err
	}
	kind, text := line[0], strings.TrimSuffix(line[1:], "\r\n")
	size, err := strconv.Atoi(text)
	switch {
	case kind == '-':
		return nil, &Refusal{Message: text, found: explainRedis(text)}
	case kind == '+', kind == ':':
		return [][]string{{text}}, nil
	case kind != '$' && kind != '*', err != nil, size > readBudget, depth == 0:
		return nil, errProtocol
	case size < 0:
		return nil, nil
	case kind == '$':
		value := make([]byte, size+len("\r\n"))
		_, err := io.ReadFull(s.from, value)
		return [][]string{{string(value[:size])}}, err
	}
	for range size {
		element, err := s.read(depth - 1)
		if err != nil {
			return nil, err
		}
		var row []string
		for _, nested := range element {
			row = append(row, nested...)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
