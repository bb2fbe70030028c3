package manpage

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// heading returns the level and the title of a line, or 0 if it is no heading.
func heading(line string) (level int, title string) {
	marks, title, _ := strings.Cut(line, " ")
	if strings.Trim(marks, "#") != "" {
		return 0, ""
	}
	return len(marks), title
}

const fence = "```"

// section returns the lines under a heading, up to the next heading of any level.
func section(markdown, title string) (lines []string, found bool) {
	inCode := false
	for line := range strings.SplitSeq(markdown, "\n") {
		if strings.HasPrefix(line, fence) {
			inCode = !inCode
		}
		level, its := heading(line)
		isHeading := level > 0 && !inCode
		switch {
		case found && isHeading:
			return lines, true
		case found:
			lines = append(lines, line)
		case isHeading && its == title:
			found = true
		}
	}
	return lines, found
}

// converter writes the manual's Markdown as roff: paragraphs, lists, tables and code blocks.
type converter struct {
	out *strings.Builder
	// page is the file that is being read, for links within it.
	page       string
	link, span *regexp.Regexp
	item       *regexp.Regexp
}

func newConverter(out *strings.Builder, page string) converter {
	return converter{
		out: out, page: page,
		link: regexp.MustCompile(`\[((?:[^][` + "`]|`[^`]*`" + `)+)\]\(([^)#]*)(?:#[^)]*)?\)`),
		span: regexp.MustCompile("`([^`]+)`" + `|\*\*([^*]+)\*\*`),
		item: regexp.MustCompile(`^(-|\d+\.) `),
	}
}

func (c converter) convert(lines []string) {
	for len(lines) > 0 {
		end := 1
		extend := func(belongs func(string) bool) {
			for end < len(lines) && belongs(lines[end]) {
				end++
			}
		}
		switch first := lines[0]; {
		case first == "":
		case strings.HasPrefix(first, fence):
			extend(func(line string) bool { return line != fence })
			verbatim(c.out, strings.Join(lines[1:end], "\n"))
			end = min(end+1, len(lines))
		case strings.HasPrefix(first, "|"):
			extend(func(line string) bool { return strings.HasPrefix(line, "|") })
			c.table(lines[:end])
		default:
			extend(func(line string) bool { return line != "" && !c.item.MatchString(line) })
			c.paragraph(strings.Join(strings.Fields(strings.Join(lines[:end], " ")), " "))
		}
		lines = lines[end:]
	}
}

func (c converter) paragraph(text string) {
	switch marker := c.item.FindString(text); marker {
	case "":
		fmt.Fprintf(c.out, ".PP\n%s\n", c.inline(text))
	case "- ":
		fmt.Fprintf(c.out, ".IP \\(bu 3\n%s\n", c.inline(text[len(marker):]))
	default:
		fmt.Fprintf(c.out, ".IP %s3\n%s\n", marker, c.inline(text[len(marker):]))
	}
}

// table becomes a list under its first column, since a terminal is too narrow for the others.
func (c converter) table(rows []string) {
	titles := cells(rows[0])
	for _, row := range rows[min(2, len(rows)):] {
		cells := cells(row)
		fmt.Fprintf(c.out, ".TP\n%s\n", c.inline(cells[0]))
		for i, cell := range cells[:min(len(cells), len(titles))] {
			if i == 0 || cell == "" {
				continue
			}
			if len(titles) > 2 && titles[i] != "Meaning" {
				cell = titles[i] + ": " + cell
			}
			fmt.Fprintf(c.out, "%s\n.br\n", c.inline(cell))
		}
	}
}

func cells(row string) []string {
	const escapedBar = "\x00"
	cells := strings.Split(strings.Trim(strings.ReplaceAll(row, `\|`, escapedBar), "|"), "|")
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.TrimSpace(cell), escapedBar, "|")
	}
	return cells
}

// inline makes code bold, and puts the page that a link leads to after its text.
func (c converter) inline(text string) string {
	text = c.link.ReplaceAllStringFunc(text, func(link string) string {
		parts := c.link.FindStringSubmatch(link)
		if parts[2] == "" {
			parts[2] = path.Base(c.page)
		}
		return parts[1] + " (" + parts[2] + ")"
	})
	text = c.span.ReplaceAllString(text, "\x01$1$2\x02")
	return `\&` + strings.NewReplacer("\x01", `\fB`, "\x02", `\fR`).Replace(escape(text))
}
