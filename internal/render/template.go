package render

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"postern/internal/names"
	"postern/internal/secret"
)

// safeError is a message that is known to have nothing from a value in it. No other error from a running template
// is passed on.
type safeError string

func (f safeError) Error() string { return string(f) }

// compiled is a parsed template.
type compiled struct {
	trees        map[string]*parse.Tree
	literals     []names.Selector    // of its calls to secret and secrets
	literalNodes []*parse.StringNode // where those stand in the text
}

// mainTree names the template's own text, apart from what it defines.
const mainTree = "line"

// knownFunctions is all that a template may call: ours, and the builtins that they do not replace.
var knownFunctions = sync.OnceValue(func() map[string]any {
	known := new(run).functions()
	for name := range strings.FieldsSeq("and or not call len slice eq ne lt le gt ge") {
		known[name] = true
	}
	return known
})

func compile(text string) (*compiled, error) { return compileFor(names.NodePlaceholder, text) }

func compileFor(node, text string) (*compiled, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	trees, err := parse.Parse(mainTree, text, "", "", knownFunctions())
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "template: line:", "template line ", 1))
	}
	c := &compiled{trees: trees}
	var m meter
	for _, name := range slices.Sorted(maps.Keys(trees)) {
		fillNodeName(trees[name], node)
		if err := c.inspect(trees[name]); err != nil {
			return nil, err
		}
		m.list(trees[name].Root, 0)
	}
	return c, nil
}

// executor is text/template with our functions bound to one run.
type executor struct {
	*run
	template *template.Template
}

// executors are used again, since binding the functions costs far more than a short template does.
var executors = sync.Pool{New: func() any {
	r := new(run)
	return &executor{r, template.New(mainTree).Option("missingkey=error").Funcs(r.functions()).Funcs(r.hooks())}
}}

func (c *compiled) execute(values secret.Set, selectors []names.Selector) (secret.Value, error) {
	m := executors.Get().(*executor)
	*m.run = run{budget: newBudget(), source: newSource(values, selectors)}
	defer func() {
		m.out.clear()
		*m.run, m.template.Tree = run{}, nil
		if len(c.trees) == 1 { // what a template has defined cannot be taken out again
			executors.Put(m)
		}
	}()
	for name, tree := range c.trees {
		if _, err := m.template.AddParseTree(name, tree); err != nil {
			return secret.Value{}, err
		}
	}
	if err := m.template.Execute(m.run, nil); err != nil {
		return secret.Value{}, redact(err)
	}
	m.source = source{} // makes room for the joined file
	return secret.New(m.out.join()), nil
}

// position matches all that comes before text/template's message.
var position = regexp.MustCompile(`(?s)^template: line:(\d+):\d+: executing .*? at <.*?>: `)

// causes rewords text/template's messages by how they start. Further on they may
// quote a value, which must not even choose the wording.
var causes = []struct{ sign, cause string }{
	{"range can't iterate", string(errNotFolder)},
	{"nil data", `there are no fields such as .Name; write secret "app/NAME"`},
	{"map has no entry", "the folder has no secret with that key"},
	{"can't evaluate field", "only a folder has fields"},
	{"wrong number of args", "a function has too many or too few arguments"},
	{"wrong type for value", "a function has an argument of the wrong type"},
	{`template "`, "no template of that name is defined"},
}

// redact keeps only the line of err, and adds words of our own.
func redact(err error) error {
	where, message := "template", ""
	if match := position.FindStringSubmatch(err.Error()); match != nil {
		where, message = "template line "+match[1], err.Error()[len(match[0]):]
	}
	if f, ok := errors.AsType[safeError](err); ok {
		return fmt.Errorf("%s: %w", where, f)
	}
	for _, c := range causes {
		if strings.HasPrefix(message, c.sign) {
			return fmt.Errorf("%s: %s", where, c.cause)
		}
	}
	return fmt.Errorf("%s: an action cannot be evaluated; check its arguments", where)
}
