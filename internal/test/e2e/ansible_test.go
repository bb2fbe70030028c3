package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"postern/internal/node/config"
	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
	"postern/internal/wire"
)

// recipeUnder is the first block of code under a heading of the recipes.
func recipeUnder(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../../docs/recipes.md")
	testfleet.Must(t, err)
	block := regexp.MustCompile("(?s)\n## " + heading + "\n.*?```\\w+\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("there is no recipe for %s", heading)
	}
	return string(block[1])
}

// recordingPath is a PATH whose postern and postern-node add their arguments to dir/argv, and
// the names of the modules that Ansible has put in files, since those contain a task's stdin.
func recordingPath(t *testing.T, dir string) string {
	for _, program := range []string{"postern", "postern-node"} {
		const text = "#!/bin/sh\necho \"$*\" >> %[1]s/argv\nfind %[1]s -name 'AnsiballZ_*' >> %[1]s/argv\nexec %s \"$@\"\n"
		wrapper := fmt.Sprintf(text, dir, testfleet.Binary(program))
		install := exec.Command("install", "/dev/stdin", filepath.Join(dir, program)) // this process must not hold it open
		install.Stdin = strings.NewReader(wrapper)
		testfleet.Must(t, install.Run())
	}
	return "PATH=" + dir + ":" + os.Getenv("PATH")
}

func TestAnsibleRecipeChangesNothingTheSecondTime(t *testing.T) {
	t.Parallel()
	ansible := testserver.Need(t, "ansible-playbook", "ansible-core")
	hub, dir := testfleet.StartHub(t), t.TempDir()
	node := hub.NewNode("web1", config.Dial, "")
	testfleet.Must(t, os.Remove(node.ConfigPath))
	node.StateDir = node.Path("node-state")
	testfleet.WriteFile(t, dir+"/postern.yml", recipeUnder(t, "Ansible"))
	testfleet.WriteFile(t, dir+"/inventory", "hub\n[web]\nweb1\n")
	env := append(os.Environ(), recordingPath(t, dir), "POSTERN_HOST=", "POSTERN_SOCKET="+hub.Socket, "HTTPS_PROXY=", "https_proxy=",
		"ANSIBLE_HOME="+dir, "ANSIBLE_REMOTE_TMP="+dir, "LC_ALL=C.UTF-8", "GORACE=atexit_sleep_ms=0")
	play := func(hubChanges, nodeChanges int) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), ansible, "-vvv", "-i", "inventory", "--skip-tags", "systemd", "postern.yml", "-e",
			"ansible_connection=local ansible_become=false ansible_python_interpreter=/usr/bin/python3",
			"-e", "config_dir="+node.Dir+" app_dir="+node.Dir)
		command.Dir, command.Env = dir, env
		output, err := command.CombinedOutput()
		recap := fmt.Sprintf(`hub +: ok=1 +changed=%d .*\nweb1 +: ok=5 +changed=%d `, hubChanges, nodeChanges)
		if err != nil || !regexp.MustCompile(recap).Match(output) {
			t.Fatalf("want %s, got %v:\n%s", recap, err, output[max(0, len(output)-5000):])
		}
		return string(output)
	}

	said := play(1, 5)
	node.Start()
	hub.AwaitTarget("web1", "shop-env", wire.Current)
	value := strings.TrimSpace(hub.Run("get", "shop/SESSION_KEY").OK())
	said += play(0, 0)
	hub.Run("get", "shop/SESSION_KEY").Exits(0, value)
	expectFiles(t, node, "env", "SESSION_KEY=\""+value+"\"\n")
	hub.Run("node", "ls").Exits(0, "role=web")

	argv, err := os.ReadFile(dir + "/argv")
	testfleet.Must(t, err)
	if strings.Contains(string(argv), "AnsiballZ_") {
		t.Errorf("a task's arguments were in a temporary file:\n%s", argv)
	}
	for _, text := range []string{said, string(argv)} {
		if !strings.Contains(text, "--if-missing") || strings.Contains(text, "postern1_") || strings.Contains(text, value) {
			t.Errorf("this lacks the commands, or has a token or a value:\n%s", text)
		}
	}
}
