package render

import "errors"

// ForValue compiles the template of a derived value, and lists the secrets that it uses.
// It must spell each out, so that the hub can tell which changes concern it.
func ForValue(template string) (sources []string, r *Renderer, err error) {
	c, err := compile(template)
	if err != nil {
		return nil, nil, err
	}
	r = &Renderer{format: Template, template: c}
	listed := map[string]bool{}
	for _, selector := range c.literals {
		name, wildcard := selector.Split()
		if wildcard {
			return nil, nil, errors.New(`a derived value cannot use a whole folder: ` +
				`name each secret, as in {{ secret "app/NAME" }}`)
		}
		if !listed[name] {
			listed[name] = true
			sources = append(sources, name)
			r.selectors = append(r.selectors, selector)
		}
	}
	if sources == nil {
		return nil, nil, errors.New(`the template uses no secret: write {{ secret "app/NAME" }} in it`)
	}
	return sources, r, nil
}
