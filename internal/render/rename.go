package render

import (
	"cmp"
	"slices"
	"strconv"
	"text/template/parse"
)

// RenameSecrets returns a template with each name that it spells out replaced by what rename gives for it.
func RenameSecrets(text string, rename func(name string) string) (string, error) {
	c, err := compile(text)
	if err != nil {
		return "", err
	}
	// The last goes first, so that the positions of the others stay true.
	slices.SortFunc(c.literalNodes, func(a, b *parse.StringNode) int { return cmp.Compare(b.Pos, a.Pos) })
	for _, name := range c.literalNodes {
		if renamed := rename(name.Text); renamed != name.Text {
			text = text[:name.Pos] + strconv.Quote(renamed) + text[int(name.Pos)+len(name.Quoted):]
		}
	}
	return text, nil
}
