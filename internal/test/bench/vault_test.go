//go:build bench

package bench

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postern/internal/test/testfleet"
	"postern/internal/test/testserver"
)

// vaultServer is the peer: raft storage, TLS, a file audit device, KV v2 and AppRole.
type vaultServer struct {
	t                                   *testing.T
	program, dir, url, unsealKey, token string
	// addresses is that of the API, and that of raft.
	addresses [2]string
	process   *os.Process
	client    *http.Client
}

func startVault(t *testing.T) *vaultServer {
	v := newVault(t, testserver.NewCertificate(t, time.Now().Add(24*time.Hour)), "")
	v.launch()
	v.setUp()
	return v
}

// newVault writes the config, with more in its storage block.
func newVault(t *testing.T, certificate testserver.Certificate, more string) *vaultServer {
	v := &vaultServer{t: t, program: testserver.Need(t, "vault", "conda-forge's vault"), dir: t.TempDir()}
	v.addresses = [2]string{testfleet.Address(), testfleet.Address()}
	v.url = "https://" + v.addresses[0]
	for name, content := range map[string]string{"ca": certificate.CA, "cert": certificate.Leaf, "key": certificate.Key, "raft/.keep": "", "server.hcl": fmt.Sprintf(`
		storage "raft" {
			path = "%[1]s/raft"
			%[4]s
		}
		listener "tcp" {
			address = %[2]q
			cluster_address = %[3]q
			tls_cert_file = "%[1]s/cert"
			tls_key_file = "%[1]s/key"
		}
		api_addr = "https://%[2]s"
		cluster_addr = "https://%[3]s"
		disable_mlock = true`, v.dir, v.addresses[0], v.addresses[1], more),
	} {
		testfleet.WriteFile(t, filepath.Join(v.dir, name), content)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate.CA))
	v.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: testserver.CertificateName}}}
	return v
}

func (v *vaultServer) launch() {
	v.process = daemon(v.t, v.program, "server", "-config", v.dir+"/server.hcl").Process
}

// insist calls until the server is ready to agree.
func (v *vaultServer) insist(path, body string) {
	v.t.Helper()
	testfleet.Eventually(v.t, func() error { return v.call(path, body, nil) })
}

func (v *vaultServer) unseal() { v.insist("sys/unseal", fmt.Sprintf(`{"key": %q}`, v.unsealKey)) }

func (v *vaultServer) setUp() {
	var keys struct {
		Keys  []string `json:"keys"`
		Token string   `json:"root_token"`
	}
	testfleet.Eventually(v.t, func() error { return v.call("sys/init", `{"secret_shares": 1, "secret_threshold": 1}`, &keys) })
	v.unsealKey, v.token = keys.Keys[0], keys.Token
	v.unseal()
	for _, step := range [][2]string{
		{"sys/audit/file", fmt.Sprintf(`{"type": "file", "options": {"file_path": "%s/audit.log"}}`, v.dir)},
		{"sys/mounts/kv", `{"type": "kv", "options": {"version": "2"}}`},
		{"sys/auth/approle", `{"type": "approle"}`},
		{"sys/policies/acl/app", `{"policy": "path \"kv/data/app\" { capabilities = [\"read\"] }"}`},
		{"auth/approle/role/app", `{"token_policies": "app"}`},
		{"auth/approle/role/app/role-id", `{"role_id": "app"}`},
		{"auth/approle/role/app/custom-secret-id", `{"secret_id": "bench"}`},
		{"kv/data/app", `{"data": {"password": "first"}}`},
	} {
		v.insist(step[0], step[1])
	}
}

// call posts body, or gets if there is none.
func (v *vaultServer) call(path, body string, into any) error {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequest(method, v.url+"/v1/"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("X-Vault-Token", v.token)
	response, err := v.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s %s: %w", path, response.Status, bytes.TrimSpace(answer), err)
	}
	if into == nil {
		return nil
	}
	return json.Unmarshal(answer, into)
}

func (v *vaultServer) put(name, value string) error {
	return v.call("kv/data/"+name, fmt.Sprintf(`{"data": {"password": %q}}`, value), nil)
}

// startAgents starts agents that render the secret at the given interval, and waits for their files.
func (v *vaultServer) startAgents(t *testing.T, count int, interval string) (files []string, pids []int) {
	return v.startAgentsWith(t, count, interval, `{{ with secret "kv/data/app" }}{{ .Data.data.password }}{{ end }}`)
}

func (v *vaultServer) startAgentsWith(t *testing.T, count int, interval, template string) (files []string, pids []int) {
	for range count {
		dir := t.TempDir()
		testfleet.WriteFile(t, dir+"/role", "app")
		testfleet.WriteFile(t, dir+"/secret", "bench")
		testfleet.WriteFile(t, dir+"/agent.hcl", fmt.Sprintf(`
			vault {
				address = %[2]q
				ca_cert = "%[3]s/ca"
				tls_server_name = %[4]q
			}
			auto_auth {
				method "approle" {
					config = { role_id_file_path = "%[1]s/role", secret_id_file_path = "%[1]s/secret" }
				}
			}
			template_config { static_secret_render_interval = %[5]q }
			template {
				destination = "%[1]s/out/password"
				contents = %[6]q
			}`, dir, v.url, v.dir, testserver.CertificateName, interval, template))
		files, pids = append(files, dir+"/out/password"), append(pids, daemon(t, v.program, "agent", "-config", dir+"/agent.hcl").Process.Pid)
	}
	for _, file := range files {
		testfleet.Eventually(t, func() error { _, err := os.Stat(file); return err })
	}
	return files, pids
}

func (v *vaultServer) putByCommand(value string) {
	command := exec.Command(v.program, "kv", "put", "kv/command", "password=-")
	command.Env = append(os.Environ(), "VAULT_ADDR="+v.url, "VAULT_TOKEN="+v.token, "VAULT_CACERT="+v.dir+"/ca", "VAULT_TLS_SERVER_NAME="+testserver.CertificateName)
	command.Stdin = strings.NewReader(value)
	testfleet.Must(v.t, command.Run())
}

// atRandomMoments is deliveries for a peer that polls. After a fixed gap, each change would meet it at the same point of its round.
func atRandomMoments(t *testing.T, count int, files []string, write func(string)) (took samples) {
	random := rand.New(rand.NewPCG(1, 1))
	for range count {
		took = append(took, deliveries(t, 1, changeGap+time.Duration(random.Int64N(int64(time.Second))), files, write)...)
	}
	return took
}

func TestVault(t *testing.T) {
	v := startVault(t)
	write := func(value string) { testfleet.Must(t, v.put("app", value)) }
	t.Run("one", func(t *testing.T) {
		files, pids := v.startAgents(t, 1, "100ms")
		figure("Vault: change to file, one agent", "%s", atRandomMoments(t, 20, files, write))
		figure("Vault: idle agent", "%s", resident(t, pids[0]))
		figure("Vault: idle server", "%s", resident(t, v.process.Pid))
	})
	t.Run("twenty", func(t *testing.T) {
		files, _ := v.startAgents(t, 20, "100ms")
		figure("Vault: change to file, all of 20 agents", "%s", atRandomMoments(t, 15, files, write))
	})
	t.Run("idle", func(t *testing.T) {
		v.startAgents(t, 20, "1s")
		figure("Vault: idle server with 20 agents at 1 s, CPU a minute", "%s", ms(idleMinute(t, v.process.Pid)))
	})
}
