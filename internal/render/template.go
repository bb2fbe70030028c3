package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"postern/internal/names"
	"postern/internal/secret"
)

// maxOutput bounds what a template writes, in bytes.
const maxOutput = 16 << 20

// fault is a message known to hold nothing that came from a value. No other
// error from a running template is passed on.
type fault string

func (f fault) Error() string { return string(f) }

const errTooLarge fault = "the output is larger than 16 MiB"

// compiled is a parsed template.
type compiled struct {
	template *template.Template
	literals []names.Selector // of its calls to secret and secrets
}

func compile(text string) (*compiled, error) {
	t, err := template.New("line").Option("missingkey=error").Funcs(functions).Funcs(lookups(nil, nil)).Parse(text)
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "template: line:", "template line ", 1))
	}
	c := &compiled{template: t}
	parts := t.Templates()
	slices.SortFunc(parts, func(a, b *template.Template) int { return strings.Compare(a.Name(), b.Name()) })
	for _, part := range parts {
		if err := c.inspect(part.Tree); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// execute has to hand the values over as strings, which cannot be cleared.
func (c *compiled) execute(values secret.Set, selectors []names.Selector) (secret.Value, error) {
	t, err := c.template.Clone()
	if err != nil {
		return secret.Value{}, err
	}
	var out output
	if err := t.Option("missingkey=error").Funcs(lookups(values, selectors)).Execute(&out, nil); err != nil {
		clear(out.buffer)
		return secret.Value{}, censor(err)
	}
	return secret.New(out.buffer), nil
}

// lookups are the functions that read values. Their faults name no secret: one
// that is spelt out was found before the template ran, and any other name may
// have been computed from a value.
func lookups(values secret.Set, selectors []names.Selector) template.FuncMap {
	return template.FuncMap{
		"secret": func(name string) (string, error) {
			value, ok := values[name]
			if !ok {
				return "", fault("the computed name is not among the target's secrets")
			}
			return string(value.Expose()), nil
		},
		"secrets": func(selector string) (map[string]string, error) {
			if !strings.HasSuffix(selector, "/*") {
				return nil, fault(`secrets takes a folder, such as "app/*"`)
			}
			found := map[string]string{}
			for name, value := range values {
				if names.Selector(selector).Matches(name) {
					found[names.Key(name)] = string(value.Expose())
				}
			}
			if len(found) == 0 && !slices.Contains(selectors, names.Selector(selector)) {
				return nil, fault("the computed folder is not among the target's secrets")
			}
			return found, nil
		},
	}
}

type output struct{ buffer }

func (o *output) Write(text []byte) (int, error) {
	if len(o.buffer)+len(text) > maxOutput {
		return 0, errTooLarge
	}
	o.add(text...)
	return len(text), nil
}

// position matches all that comes before text/template's message.
var position = regexp.MustCompile(`(?s)^template: line:(\d+):\d+: executing .*? at <.*?>: `)

// causes rewords text/template's messages by how they start. Further on they may
// quote a value, which must not even choose the wording.
var causes = []struct{ sign, cause string }{
	{"range can't iterate", `range needs a folder, as in range secrets "app/*"`},
	{"nil data", `there are no fields such as .Name; write secret "app/NAME"`},
	{"map has no entry", "the folder has no secret with that key"},
	{"can't evaluate field", "only a folder has fields"},
	{"wrong number of args", "a function has too many or too few arguments"},
	{"wrong type for value", "a function has an argument of the wrong type"},
	{"exceeded maximum template depth", "templates call each other without end"},
	{`template "`, "no template of that name is defined"},
}

// censor keeps only the line of err, and adds words of our own.
func censor(err error) error {
	where, message := "template", ""
	if match := position.FindStringSubmatch(err.Error()); match != nil {
		where, message = "template line "+match[1], err.Error()[len(match[0]):]
	}
	if f, ok := errors.AsType[fault](err); ok {
		return fmt.Errorf("%s: %w", where, f)
	}
	for _, c := range causes {
		if strings.HasPrefix(message, c.sign) {
			return fmt.Errorf("%s: %s", where, c.cause)
		}
	}
	return fmt.Errorf("%s: an action cannot be evaluated; check its arguments", where)
}
