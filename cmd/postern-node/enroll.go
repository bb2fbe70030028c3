package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"postern/internal/cli"
	"postern/internal/durable"
	"postern/internal/node/appliance"
	"postern/internal/node/config"
	"postern/internal/node/identity"
	"postern/internal/node/proxy"
	"postern/internal/wire"
)

func (h *host) enroll() *cobra.Command {
	command := &cobra.Command{
		Use:   "enroll",
		Short: "Join a hub with a token from `postern invite`",
		Long: "Make this node's keys and join the hub. Where there is no config, a starter is written;\n" +
			"otherwise the config decides. An enrolment that was cut short can be run again.",
		Example: "  postern-node enroll\n" +
			"  postern-node enroll --if-needed --token-file token --json\n" +
			"  postern-node enroll --token-file token --listen :7641 --advertise https://web1.example.net:7641",
	}
	var starter config.Starter
	flags := command.Flags()
	tokenFile := flags.String("token-file", "-", "read the token from this file, not from a prompt or stdin")
	var options identity.EnrollOptions
	flags.BoolVar(&options.Print, "print-request", false,
		"do not contact the hub: print the request, for postern node adopt")
	flags.StringVar(&options.Host, "hostname", "",
		"what completes the node's name, if the token is for several (default: this host's)")
	ifNeeded := flags.Bool("if-needed", false, "if the node is enrolled, change nothing and need no token")
	flags.StringVar(&starter.Listen, "listen", "", "listen for the hub on this address, such as :7641")
	flags.StringVar(&starter.Advertise, "advertise", "", "the https://HOST:PORT at which the hub reaches this node")
	flags.StringSliceVar(&starter.HubAddresses, "hub-address", nil,
		"an address, CIDR or host name that the hub polls from (default: the present addresses of the token's hubs)")
	flags.StringVar(&starter.Proxy, "proxy", "",
		"reach the hub through http://[USER@]HOST:PORT, or none (default: HTTPS_PROXY)")
	flags.StringVar(&starter.ProxyPasswordFile, "proxy-password-file", "",
		"the file with the password of the proxy's user")
	flags.StringVar(&starter.StateDir, "state-dir", "",
		"where the node keeps its keys (default: "+config.DefaultStateDir+", or beside another --config)")

	command.Args = func(command *cobra.Command, args []string) error {
		for _, word := range append(args, *tokenFile) {
			if _, err := wire.ParseToken(word); err == nil {
				return errors.New("a token never goes on the command line, where every user can read it: " +
					"paste it at the prompt, or pipe it in")
			}
		}
		return cli.Args(0, 0)(command, args)
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *ifNeeded {
			enrolled, err := h.confirmEnrolled(command.Context(), starter, flags.Changed("token-file"), *tokenFile)
			if enrolled || err != nil {
				return err
			}
		}
		text, err := cli.ReadLine(*tokenFile, "Token")
		defer text.Clear()
		if err != nil && *ifNeeded {
			err = fmt.Errorf("this node was revoked, or has never been enrolled, so it needs a token: %w", err)
			return cli.Exit(cli.NotEnrolled, err)
		}
		if err != nil {
			return err
		}
		token, err := wire.ParseToken(string(text.Expose()))
		if err != nil {
			return err
		}
		hostname, _ := os.Hostname() // the hub says so if it needs one
		options.Token = token
		options.Host = cmp.Or(options.Host, strings.Split(hostname, ".")[0])
		return h.configureAndJoin(command, &starter, options)
	}
	return command
}

// configureAndJoin writes a starter config if there is no config yet, and enrols with the config.
func (h *host) configureAndJoin(command *cobra.Command, starter *config.Starter, options identity.EnrollOptions) error {
	_, err := os.Lstat(h.configPath)
	isFirst := errors.Is(err, fs.ErrNotExist)
	if isFirst {
		token := options.Token
		if err := starter.Write(command.Context(), h.configPath, token.Hub.URL, token.Others...); err != nil {
			return err
		}
		cli.Say("Wrote %s.", h.configPath)
	}
	cfg, err := config.LoadUsable(h.configPath)
	if err != nil {
		return err
	}
	if err := starter.Agrees(cfg); err != nil {
		return err
	}
	if isFirst && starter.Proxy == "" && cfg.Proxy != "" {
		cli.Say("It names the proxy of HTTPS_PROXY, which the node uses from now on.")
	}
	err = h.join(command, cfg, options)
	if _, proxyFailed := errors.AsType[proxy.Error](err); proxyFailed && isFirst {
		// Otherwise the config would override a corrected variable or flag in the next run.
		if undoErr := starter.Undo(cfg); undoErr != nil {
			return errors.Join(err, undoErr)
		}
		cli.Say("Removed %s again, so that no proxy or password is kept that has not worked.", h.configPath)
	}
	return err
}

func chooseProxy(cfg *config.Node, a *identity.EnrollOptions) error {
	if a.Print {
		return nil
	}
	a.Routes = cfg.Routes()
	via, err := a.Routes.To(cmp.Or(a.HubURL, a.Token.Hub.URL))
	if via != nil && cfg.Proxy == "" {
		cli.Say("Using the proxy %s, and not saving it. A service does not get this HTTPS_PROXY: set proxy in %s.",
			via, cfg.Path)
	}
	return err
}

func (h *host) join(command *cobra.Command, cfg *config.Node, a identity.EnrollOptions) error {
	a.HubURL, a.Endpoint = cfg.HubURL, cfg.Endpoint()
	if a.HubURL == "" && a.Token.Hub.URL == "" {
		a.Print = true
	}
	if a.Print && cfg.Mode != config.Listen {
		return fmt.Errorf(`a node that never reaches its hub must listen: set mode = "listen" in %s`, cfg.Path)
	}
	if err := chooseProxy(cfg, &a); err != nil {
		return err
	}
	if err := appliance.BecomeOwner(cfg); err != nil {
		return err
	}
	state, err := durable.OpenState(durable.OS{}, cfg.StateDir)
	if err != nil {
		return err
	}
	defer state.Close()
	if err := state.Lock(); err != nil {
		return fmt.Errorf("%w: stop the running node first", err)
	}
	before, _ := identity.ReadDetails(cfg.StateDir) // usually there is none
	details, request, err := identity.Enroll(command.Context(), state, a)
	if err != nil {
		return err
	}
	switch {
	case a.Print:
		fmt.Println(wire.EncodeRequest(request))
		cli.Say("Give that request to `postern node adopt` on the hub.")
	case h.asJSON:
		return cli.JSON(enrolment{details.Name, details.ID, cfg.Mode, details.ID != before.ID})
	default:
		cli.Say("Enrolled as %s, in %s mode.", details.Name, cfg.Mode)
	}
	if len(cfg.Targets) == 0 {
		cli.Say("Add a [[target]] to %s.", cfg.Path)
	}
	if cfg.Path == config.DefaultPath {
		cli.Say("Then start the node: systemctl start postern-node")
	} else {
		cli.Say("Then start the node: postern-node run --config %s", cfg.Path)
	}
	return nil
}
