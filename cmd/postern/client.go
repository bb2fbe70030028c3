package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/spf13/cobra"

	"postern/internal/api"
	"postern/internal/cli"
	"postern/internal/hub/config"
	"postern/internal/localapi"
)

type none = localapi.None

// hubClient is how a command reaches the hub, and how it prints.
type hubClient struct {
	socket, host string
	asJSON       bool
	client       *localapi.Client
}

func (h *hubClient) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&h.socket, "socket", "",
		"the hub's admin socket (default $POSTERN_SOCKET, or "+config.DefaultSocket+")")
	flags.StringVar(&h.host, "host", "", "reach the hub through ssh://[USER@]HOST[:PORT] (default $POSTERN_HOST)")
	flags.BoolVar(&h.asJSON, "json", false, "print the result as JSON")
}

func (h *hubClient) api() *localapi.Client {
	if h.client == nil {
		h.client = localapi.NewClient(h.dial)
		h.client.Around = retryIfSafe
	}
	return h.client
}

func (h *hubClient) dial(ctx context.Context) (net.Conn, error) {
	if host := h.remoteHost(); host != "" {
		return dialSSH(host, h.socket)
	}
	return h.dialSocket(ctx)
}

func (h *hubClient) remoteHost() string { return cmp.Or(h.host, os.Getenv("POSTERN_HOST")) }

// invocation is how a suggested command must start, so that it reaches the same hub.
func (h *hubClient) invocation() string {
	words := "postern"
	if host := h.remoteHost(); host != "" {
		words += " --host " + cli.ShellQuote(host)
	}
	if h.socket != "" {
		words += " --socket " + cli.ShellQuote(h.socket)
	}
	return words
}

func (h *hubClient) socketPath() string {
	return cmp.Or(h.socket, os.Getenv("POSTERN_SOCKET"), config.DefaultSocket)
}

func (h *hubClient) dialSocket(ctx context.Context) (net.Conn, error) {
	socket := h.socketPath()
	conn, err := dialHub(ctx, socket)
	switch {
	case localapi.NobodyListens(err):
		err = fmt.Errorf("no hub answers on %s: start it, give its socket with --socket or POSTERN_SOCKET, "+
			"or name its machine with --host or POSTERN_HOST", socket)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("you may not open %s: use sudo, or join the group that owns it", socket)
	}
	return conn, err
}

// show makes a call and prints its result, as JSON or by print.
func show[Request, Result any](
	h *hubClient, command *cobra.Command, call localapi.Call[Request, Result], request Request,
	print func(Result) error,
) error {
	result, err := call.Do(command.Context(), h.api(), request)
	if err != nil {
		return err
	}
	if h.asJSON {
		return cli.JSON(result)
	}
	return print(result)
}

// say returns a print function for show that ignores the result, and prints message.
func say[Result any](message string) func(Result) error {
	return func(Result) error {
		cli.Say("%s", message)
		return nil
	}
}

// working shows progress on work that may take long. It connects first, since ssh may have to ask for something.
func (h *hubClient) working(command *cobra.Command, what string, work func() error) error {
	if cli.IsTerminal(os.Stderr) {
		if _, err := api.State.Do(command.Context(), h.api(), none{}); err != nil {
			return err
		}
	}
	return cli.Working(what, work)
}

// slowCall makes a call, and shows progress if it takes long.
func slowCall[Request, Result any](
	h *hubClient, command *cobra.Command, what string, call localapi.Call[Request, Result], request Request,
) (result Result, err error) {
	err = h.working(command, what, func() error {
		result, err = call.Do(command.Context(), h.api(), request)
		return err
	})
	return result, err
}
