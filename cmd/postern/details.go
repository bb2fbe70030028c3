package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/names"
	"postern/internal/secret"
	"postern/internal/tomlfile"
)

// addDetailFlags gives `set` the flags that readDetails reads.
func addDetailFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.String("expires", "",
		`when the value expires: a date such as 2030-01-31, a time from now such as 90d, or "never"; '' clears it`)
	flags.String("owner", "", "who looks after the secret; '' clears it")
	flags.String("note", "", "one line about the secret, which is not encrypted; '' clears it")
}

func readDetails(command *cobra.Command) (d api.Details, err error) {
	given := func(name string) *string {
		if flag := command.Flags().Lookup(name); flag.Changed {
			return new(flag.Value.String())
		}
		return nil
	}
	d = api.Details{Expires: given("expires"), Owner: given("owner"), Note: given("note")}
	if d.Expires != nil {
		if *d.Expires, err = parseExpiry(*d.Expires); err != nil {
			return d, err
		}
	}
	return d, cli.Exit(cli.Usage, d.Check())
}

// parseExpiry reads a date as the start of that day in UTC, so that it means the same in every time zone.
func parseExpiry(text string) (string, error) {
	if text == "" || text == api.Never {
		return text, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC().Format(time.RFC3339), nil
		}
	}
	left, err := tomlfile.ParseDuration(text)
	if err != nil {
		return "", cli.Misuse(`--expires takes a date such as 2030-01-31 or 2030-01-31T12:00:00Z, ` +
			`a time from now such as 90d, or "never"`)
	}
	return time.Now().Add(left).UTC().Format(time.RFC3339), nil
}

// hasNoInput reports whether stdin is /dev/null. An empty pipe is different: the command before it has failed.
func hasNoInput() bool {
	stdin, err := os.Stdin.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && nullErr == nil && os.SameFile(stdin, null)
}

// storeOrDescribe keeps the present value if none is typed, or there is no input at all.
func (s *storer) storeOrDescribe(command *cobra.Command, name string) error {
	if err := names.CheckSecret(name); err != nil {
		return err
	}
	value, err := readValue("Value for " + name + " (Enter keeps the present one)")
	switch {
	case err != nil:
		return err
	case value.Len() > 0:
		return s.store(command, secret.Set{name: value})
	case cli.IsTerminal(os.Stdin) || hasNoInput():
		return s.describe(command, []string{name})
	}
	return api.CodeInvalid.Errorf("the value for %s is empty, so nothing was stored: "+
		"pass --keep-value to change only its details", name)
}

// describe changes the details alone.
func (s *storer) describe(command *cobra.Command, secrets []string) error {
	switch {
	case s.request.Details == api.Details{}:
		return cli.Misuse("--keep-value needs --expires, --owner or --note")
	case s.care != api.Care{} || s.wait || s.request.IfMissing || s.request.Unlink:
		return cli.Misuse("with no new value, only --expires, --owner and --note apply")
	}
	request := api.DescribeRequest{Names: secrets, Details: s.request.Details}
	return show(s.hubClient, command, api.Describe, request, func(listing []api.Listed) error {
		cli.Say("Changed the details of %s, and no value.", names.Summarise(secrets))
		return printListing(listing)
	})
}

// sayOnlyDescribed says that the details were stored for each name whose value is listed as "unchanged".
func (s *storer) sayOnlyDescribed(edited api.Edited) {
	if s.request.Details == (api.Details{}) || s.request.IfMissing || s.care.DryRun || s.asJSON {
		return
	}
	for _, secret := range edited.Secrets {
		if secret.Effect == api.Unchanged {
			cli.Say("Changed the details of %s, and no value.", secret.Name)
		}
	}
}

func sayLostExpiries(edited api.Edited) {
	var lost []string
	for _, secret := range edited.Secrets {
		if secret.LostExpiry {
			lost = append(lost, secret.Name)
		}
	}
	if lost != nil {
		cli.Say("The expiry of %s was that of the old value. "+
			"Give the new one its own with `postern set %s --keep-value --expires DATE`.",
			names.Summarise(lost), lost[0])
	}
}
