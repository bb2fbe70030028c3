package main

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"postern/internal/localapi"
)

// On macOS, postern is only a client. This file stands in for those that are built for Linux alone.

func dialHub(ctx context.Context, socket string) (net.Conn, error) { return localapi.Dial(ctx, socket) }

const onTheHub = "run it on the hub's own machine"

func serve() *cobra.Command   { return needsLinux("serve", onTheHub) }
func restore() *cobra.Command { return needsLinux("restore", onTheHub) }

func (*hubClient) edit() *cobra.Command {
	return needsLinux("edit", "macOS has no tmpfs that would keep the value off the disk")
}

func (*hubClient) applianceCommands() []*cobra.Command {
	return []*cobra.Command{
		needsLinux("boot-key", onTheHub), needsLinux("doctor", onTheHub), needsLinux("check-config", onTheHub),
	}
}

// needsLinux is a command that is not listed, and says why to someone who tries it.
func needsLinux(name, why string) *cobra.Command {
	return &cobra.Command{
		Use: name, Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error { return fmt.Errorf("%s needs Linux: %s", name, why) },
	}
}
