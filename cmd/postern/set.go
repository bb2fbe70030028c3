package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
	"postern/internal/secret"
)

// storer is the flags and the last step of every command that stores values.
type storer struct {
	*changeCommand
	request api.SetRequest
}

func (h *hubClient) newStorer(command *cobra.Command) *storer {
	s := &storer{changeCommand: h.newChangeCommand(command)}
	command.Flags().BoolVar(&s.request.AllowEmpty, "allow-empty", false, "store an empty value")
	return s
}

func (s *storer) store(command *cobra.Command, values secret.Set) error {
	defer values.Clear()
	s.request.Values, s.request.Care = api.ValuesOf(values), s.care
	if err := s.request.CheckSize(); err != nil { // the hub would have to read it all first
		return err
	}
	edited, err := slowCall(s.hubClient, command, "Storing", api.Set, s.request)
	defer s.sayOnlyDescribed(edited)
	return s.report(command, edited, err)
}

func (h *hubClient) set() *cobra.Command {
	command := &cobra.Command{
		Use:   "set NAME...",
		Short: "Store a secret from a prompt, stdin, a file, random or a template",
		Long: "Store a secret. The value never goes on the command line.\n\n" +
			"On stdin, one line of text loses its line ending. Anything else, and --file, is kept\n" +
			"byte for byte. Several names, each with its --file, are one revision and arrive together.\n\n" +
			"An expiry belongs to the value, and is read from a PEM certificate. An owner and a note\n" +
			"belong to the name. --keep-value changes any of the three with no new version.",
		Example: "  postern set app/DB_PASSWORD\n  postern set app/DB_PASSWORD --generate --wait\n" +
			"  postern set site/cert.pem site/key.pem --file cert.pem --file key.pem\n" +
			"  postern set app/SESSION_KEY --generate --encoding hex --if-missing\n" +
			"  postern set app/API_TOKEN --expires 90d --owner payments\n" +
			"  postern set app/API_TOKEN --keep-value --note 'renew it in the billing portal'\n" +
			`  postern set app/DB_URL --template 'postgres://app:{{ secret "app/DB_PASSWORD" | url }}@db1/app'`,
		Args:              cli.Args(1, -1),
		ValidArgsFunction: h.completeSecrets,
	}
	s := h.newStorer(command)
	files := command.Flags().StringArray("file", nil, "read the value from this file; once for each name")
	random := newGenerator(command)
	template := command.Flags().String("template", "",
		"derive the value from other secrets, now and whenever they change")
	templateFile := command.Flags().String("template-file", "", "read that template from a file")
	command.Flags().BoolVar(&s.request.IfMissing, "if-missing", false, "leave a name that is set as it is")
	command.Flags().BoolVar(&s.request.Unlink, "unlink", false, "replace a derived value, which then follows nothing")
	addDetailFlags(command)
	keep := command.Flags().Bool("keep-value", false, "change only the expiry, owner or note, and make no version")
	command.MarkFlagsMutuallyExclusive("file", "generate", "template", "template-file", "keep-value")
	s.request.NoFolders = true
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if s.request.Details, err = readDetails(command); err != nil {
			return err
		}
		described := s.request.Details != api.Details{}
		derives := command.Flags().Changed("template") || command.Flags().Changed("template-file")
		switch err := random.check(command); {
		case err != nil:
			return err
		case *keep:
			return s.describe(command, args)
		case derives && (len(args) > 1 || s.request.Unlink):
			return cli.Misuse("a template is for one name, and does not go with --unlink")
		case derives:
			return s.storeTemplate(command, args[0], *template, *templateFile)
		case len(*files) > 0 && len(*files) != len(args):
			return cli.Misuse("give --file once for each name")
		case len(*files) == 0 && !random.asked && (len(args) > 1 || strings.Contains(args[0], "=")):
			return cli.Misuse("a value never goes on the command line, where others can see it: " +
				"type it at the prompt, pipe it in, or use --file")
		case len(*files) == 0 && !random.asked && described && !s.request.AllowEmpty:
			return s.storeOrDescribe(command, args[0])
		}
		s.request.Generated = random.asked
		values := secret.Set{}
		for i, name := range args {
			err := names.CheckSecret(name)
			switch _, twice := values[name]; {
			case err != nil:
			case twice:
				err = cli.Misuse("%s is named twice", name)
			case random.asked:
				values[name] = random.value()
			case len(*files) > 0:
				values[name], err = cli.ReadFile((*files)[i])
			default:
				values[name], err = readValue("Value for " + name)
			}
			if err != nil {
				return err
			}
		}
		return s.store(command, values)
	}
	return command
}

func (s *storer) storeTemplate(command *cobra.Command, name, text, file string) (err error) {
	template := secret.New([]byte(text))
	if file != "" {
		if template, err = cli.ReadFile(file); err != nil {
			return err
		}
		template = cli.TrimLine(template)
	}
	return s.derive(command, api.DeriveRequest{
		Name: name, Template: api.Plain{Value: template}, Details: s.request.Details,
		AllowEmpty: s.request.AllowEmpty, IfMissing: s.request.IfMissing,
	})
}

func readValue(prompt string) (secret.Value, error) {
	if cli.IsTerminal(os.Stdin) {
		return cli.Prompt(prompt)
	}
	value, err := cli.ReadFile("-")
	return cli.TrimLine(value), err
}
