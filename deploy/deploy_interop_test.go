//go:build interop

package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

func TestInteropComposeAcceptsTheFleetOnlyWithItsSecrets(t *testing.T) {
	compose := filepath.Join(testenv.Conda(t, "compose", "docker-compose"), "docker-compose")
	args := []string{"-f", "compose/compose.yaml", "--env-file", os.DevNull, "config", "--format", "json"}
	for _, name := range []string{"POSTGRES_PASSWORD", "LARDER_OWNER_TOKEN", "STORAGE_SECRET"} {
		t.Setenv(name, "")
		output, err := exec.CommandContext(t.Context(), compose, args...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), "set it in .env")
		t.Setenv(name, "chosen")
	}

	var project struct {
		Services map[string]struct {
			Image   string
			Command []string
			Ports   []struct {
				HostIP string `json:"host_ip"`
			}
			Volumes []struct{ Type, Source string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(runCommand(t, compose, args...)), &project))
	require.Len(t, project.Services, 8)
	for name, service := range project.Services {
		if service.Image == "larder" {
			requireValidArgs(t, service.Command)
		}
		for _, port := range service.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				require.FileExists(t, volume.Source)
			}
		}
	}
}

func TestInteropAlertRulesPassPromtoolTests(t *testing.T) {
	promtool, err := testenv.Program{Name: "promtool", Apt: []string{"prometheus"}}.Unpack()
	require.NoError(t, err)
	require.Contains(t, runCommand(t, promtool, "test", "rules", "prometheus/alerts_test.yaml"), "SUCCESS")
}

func TestInteropSystemdUnitPassesVerification(t *testing.T) {
	analyze := testenv.Program{Name: "systemd-analyze", Apt: []string{"systemd"}}
	if _, err := analyze.Find(); err != nil {
		require.NoError(t, analyze.Install())
	}
	// systemd-analyze checks that the executable exists.
	unit := filepath.Join(t.TempDir(), "larder.service")
	require.NoError(t, os.WriteFile(unit, []byte(strings.Replace(readFiles(t, "systemd/larder.service")[0], "/usr/bin/larder", testenv.Larder(t), 1)), 0o644))
	require.Empty(t, runCommand(t, analyze.Name, "verify", unit))
}
