package main

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/secret"
	"postern/internal/wire"
)

var encodings = map[string]func(dst, src []byte) []byte{
	"hex":       hex.AppendEncode,
	"base64":    base64.StdEncoding.AppendEncode,
	"base64url": base64.RawURLEncoding.AppendEncode,
}

// generator is the flags that make a random value.
type generator struct {
	asked         bool
	encoding      string
	length, bytes int
}

func newGenerator(command *cobra.Command) *generator {
	g, flags := new(generator), command.Flags()
	known := slices.Sorted(maps.Keys(encodings))
	flags.BoolVar(&g.asked, "generate", false, "make a random value of letters and digits")
	flags.IntVar(&g.length, "length", 32, "the length for --generate")
	flags.StringVar(&g.encoding, "encoding", "", "have --generate encode random bytes: "+strings.Join(known, ", "))
	flags.IntVar(&g.bytes, "bytes", 32, "the random bytes for --encoding")
	completeChoices(command, "encoding", known)
	return g
}

func (g *generator) check(command *cobra.Command) error {
	switch given := command.Flags().Changed; {
	case given("encoding") && (!g.asked || encodings[g.encoding] == nil):
		return cli.Misuse("--encoding goes with --generate, and is hex, base64 or base64url")
	case given("encoding") && given("length"):
		return cli.Misuse("with --encoding, give the size in random bytes, with --bytes")
	case given("bytes") && (!given("encoding") || g.bytes < 8 || g.bytes > wire.MaxValue/2):
		return cli.Misuse("--bytes goes with --encoding, and is from 8 to %d", wire.MaxValue/2)
	case given("length") && (!g.asked || g.length < 8 || g.length > wire.MaxValue):
		return cli.Misuse("--length goes with --generate, and is from 8 to %d", wire.MaxValue)
	}
	return nil
}

func (g *generator) value() secret.Value {
	if g.encoding == "" {
		return secret.Random(g.length)
	}
	random := make([]byte, g.bytes)
	defer clear(random)
	rand.Read(random)
	return secret.New(encodings[g.encoding](nil, random))
}
