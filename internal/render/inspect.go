package render

import (
	"errors"
	"fmt"
	"strings"
	"text/template/parse"

	"postern/internal/names"
)

// inspect collects the names that a tree spells out, and guards its uses of dot.
func (c *compiled) inspect(tree *parse.Tree) error {
	var first error
	eachPipe(tree.Root, func(pipe *parse.PipeNode) {
		for i, command := range pipe.Cmds {
			guardDots(command)
			function, ok := command.Args[0].(*parse.IdentifierNode)
			if !ok || function.Ident != "secret" && function.Ident != "secrets" {
				continue
			}
			args := command.Args[1:]
			if len(args) == 0 && i > 0 {
				args = pipe.Cmds[i-1].Args
			}
			if text := literal(args); text != nil {
				c.literalNodes = append(c.literalNodes, text)
				if err := c.addLiteral(function.Ident, names.Selector(text.Text)); err != nil && first == nil {
					location, _ := tree.ErrorContext(command)
					first = fmt.Errorf("template line %s: %w", strings.Split(location, ":")[1], err)
				}
			}
		}
	})
	return first
}

func (c *compiled) addLiteral(function string, s names.Selector) error {
	switch _, wildcard := s.Split(); {
	case function == "secret" && wildcard:
		return errors.New("secret takes one name; secrets takes a folder")
	case function == "secrets" && !wildcard:
		return errors.New(`secrets takes a folder, such as "app/*"; secret takes one name`)
	}
	c.literals = append(c.literals, s)
	return s.Check()
}

// literal returns args if they are one string, in brackets or not, and otherwise nil.
func literal(args []parse.Node) *parse.StringNode {
	if len(args) != 1 {
		return nil
	}
	switch arg := args[0].(type) {
	case *parse.StringNode:
		return arg
	case *parse.PipeNode:
		if len(arg.Cmds) == 1 {
			return literal(arg.Cmds[0].Args)
		}
	}
	return nil
}

// guardDots turns . and $ into (required .) and (required $). Where they hold
// nothing, text/template would print "<no value>", whatever its options.
func guardDots(command *parse.CommandNode) {
	for i, arg := range command.Args {
		if isDot(arg) {
			guard := call(arg.Position(), "required")
			guard.Args = append(guard.Args, arg)
			command.Args[i] = pipeOf(guard)
		}
	}
}

func isDot(node parse.Node) bool {
	return node.Type() == parse.NodeDot || node.Type() == parse.NodeVariable && node.String() == "$"
}

// eachPipe visits every pipeline below node, the inner ones first.
func eachPipe(node parse.Node, visit func(*parse.PipeNode)) {
	var children []parse.Node
	switch node := node.(type) {
	case *parse.ListNode:
		if node != nil {
			children = node.Nodes
		}
	case *parse.ActionNode:
		children = []parse.Node{node.Pipe}
	case *parse.IfNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	case *parse.RangeNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	case *parse.WithNode:
		children = []parse.Node{node.Pipe, node.List, node.ElseList}
	case *parse.TemplateNode:
		// Passing on an empty dot is idiomatic, and harmless until it is used.
		if p := node.Pipe; p != nil && (len(p.Cmds) > 1 || len(p.Decl) > 0 || !isDot(p.Cmds[0].Args[0])) {
			children = []parse.Node{p}
		}
	case *parse.ChainNode:
		children = []parse.Node{node.Node}
	case *parse.PipeNode:
		for _, command := range node.Cmds {
			children = append(children, command.Args...)
		}
		defer visit(node)
	}
	for _, child := range children {
		eachPipe(child, visit)
	}
}

// fillNodeName leaves the text outside actions alone, where {node} may mean something to the file's reader.
func fillNodeName(tree *parse.Tree, node string) {
	eachPipe(tree.Root, func(pipe *parse.PipeNode) {
		for _, command := range pipe.Cmds {
			for _, arg := range command.Args {
				if text, ok := arg.(*parse.StringNode); ok {
					text.Text = names.ForNode(text.Text, node)
				}
			}
		}
	})
}
