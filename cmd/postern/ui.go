package main

import (
	"fmt"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/hub/config"
	"postern/internal/hub/dashboard"
)

func (h *hubClient) ui() *cobra.Command {
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve the dashboard to a browser on this machine",
		Long: "Serve the dashboard on loopback until interrupted, and print a link that signs one browser in.\n" +
			"It acts as you, through the admin socket or SSH, and never shows a value.",
		Example: "  postern ui\n  postern --host ssh://hub ui --port 7643",
		Args:    cli.Args(0, 0),
	}
	port := command.Flags().Uint16("port", 0, "the port on 127.0.0.1 (default: any that is free)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		// `postern ui | head -1` must outlive its reader.
		signal.Ignore(syscall.SIGPIPE)
		advised := *h
		host := strings.TrimPrefix(h.remoteHost(), "ssh://")
		if socket := h.socketPath(); host == "" && socket != config.DefaultSocket {
			// A page's commands are pasted into another terminal, which has its own folder and environment.
			absolute, err := filepath.Abs(socket)
			if err != nil {
				return err
			}
			advised.socket = absolute
		}
		h.api().Around = nil // each page tries again by itself, and says meanwhile what is wrong
		return dashboard.Dashboard{Hub: h.api(), Host: host, Command: advised.invocation(), Offer: offerLink}.Serve(ctx, *port)
	}
	return command
}

// offerLink starts no browser, since every local user could read the token in its command line.
func offerLink(link string, first bool) {
	if first {
		cli.Say("Open this link, which works once. Ctrl-C stops the dashboard.")
	} else {
		cli.Say("A browser has signed in. This link is for another:")
	}
	fmt.Println(link)
}
