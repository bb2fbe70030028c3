// Command demo runs a hub, a dialling node and a listening node on loopback in
// a temporary folder, changes a secret, and shows it arrive. It then grows to
// three hubs, kills the active one, and changes the secret again.
//
//	go run ./internal/test/demo BIN_DIR
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo BIN_DIR, or `make demo`")
		os.Exit(2)
	}
	// SIGPIPE is here so that `make demo | head` cleans up too.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if err := run(ctx, os.Args[1]); ctx.Err() != nil {
		os.Exit(130)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, bin string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	s, err := newSandbox(ctx, bin)
	if err != nil {
		return err
	}
	fmt.Printf("All of this happens in %s, which is removed at the end.\n", s.dir)
	play(s)
	return errors.Join(s.err, s.close())
}

const target = `
[[target]]
name = "app-env"
path = "app.env"
secrets = ["app/*"]
format = "systemd"
`

func play(s *sandbox) {
	s.heading("Start a hub, and store a secret")
	killFirst := startHub(s, "hub1")
	s.capture(passphrase, "postern", "init")
	s.show("postern", "set", "app/DB_PASSWORD", "--generate")

	s.heading("Enrol a node that dials the hub")
	addNode(s, "web1")
	s.heading("Enrol a node that listens for it")
	node := s.freeAddress()
	addNode(s, "web2", "--listen", node, "--advertise", "https://"+node)
	s.await("2 of 2 targets current", "postern", "status")
	showFiles(s)

	s.heading("Change the secret")
	started := time.Now()
	s.show("postern", "set", "app/DB_PASSWORD", "--generate", "--wait")
	took := time.Since(started)
	showFiles(s)
	s.show("postern", "status")
	s.heading(fmt.Sprintf("Both nodes had written and confirmed it %.1f ms after the command started", took.Seconds()*1000))

	s.heading("Grow to three hubs, with no restart and no node touched")
	addHub(s, "hub2", "--own-name", "hub1")
	addHub(s, "hub3")
	s.await(`"may_fail": 1`, "postern", "hub", "ls", "--json")
	s.show("postern", "hub", "ls")

	s.heading("Kill the active hub, and change the secret on another")
	killFirst()
	started = time.Now()
	s.show("postern", "--socket", "hub2.sock", "set", "app/DB_PASSWORD", "--generate", "--wait")
	took = time.Since(started)
	showFiles(s)
	s.show("postern", "--socket", "hub2.sock", "hub", "ls")
	s.heading(fmt.Sprintf("Both nodes had the new value %.1f s after the kill", took.Seconds()))
}

const passphrase = "a passphrase for the demo"

func startHub(s *sandbox, name string) (kill func()) {
	const config = "url = \"https://%[1]s\"\nlisten = %[1]q\nstate_dir = %[2]q\nadmin_socket = \"%[2]s.sock\"\n"
	s.appendTo(name+".toml", fmt.Sprintf(config, s.freeAddress(), name))
	kill = s.start("postern", "serve", "--config", name+".toml")
	s.await("", "postern", "--socket", name+".sock", "status")
	return kill
}

func addHub(s *sandbox, name string, flags ...string) {
	startHub(s, name)
	token := s.capture("", "postern", append([]string{"hub", "invite", name}, flags...)...)
	s.capture(token, "postern", "--socket", name+".sock", "hub", "join")
	s.capture(passphrase, "postern", "--socket", name+".sock", "unlock")
}

func addNode(s *sandbox, name string, flags ...string) {
	config := filepath.Join(name, "node.toml")
	token := s.capture("", "postern", "invite", name, "--grant", "app")
	s.capture(token, "postern-node", append([]string{"enroll", "--config", config, "--token-file", "-"}, flags...)...)
	s.appendTo(config, target)
	s.start("postern-node", "run", "--config", config)
}

func showFiles(s *sandbox) {
	s.cat("web1/app.env")
	s.cat("web2/app.env")
}
