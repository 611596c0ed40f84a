package buckets

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/gofrs/flock"

	"github.com/larder-cache/larder/testenv"
)

const (
	azuriteVersion = "3.37.0"
	azureAccount   = "larder"
)

var azurite = sync.OnceValues(startAzurite)

// Azure returns the URL of an empty prefix on Azurite.
func Azure(t testing.TB) string {
	return "azblob://" + bucketName + "/" + newPrefix() + "?endpoint=" + mustStart(t, azurite)
}

// installAzurite returns the command that starts Azurite's blob service. It installs Node.js from
// conda-forge unless npm is on PATH.
func installAzurite() (*exec.Cmd, error) {
	path := os.Getenv("PATH")
	if _, err := exec.LookPath("npm"); err != nil {
		bin, err := testenv.CondaEnvironment("nodejs", "nodejs")
		if err != nil {
			return nil, err
		}
		path = bin + string(os.PathListSeparator) + path
	}
	dir, err := testenv.CacheDir("azurite-" + azuriteVersion)
	if err != nil {
		return nil, err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer func() { _ = lock.Unlock() }()
	// npm writes its lock file last.
	if _, err := os.Stat(filepath.Join(dir, "package-lock.json")); err != nil {
		install := exec.Command("env", "PATH="+path, "npm", "install", "--prefix", dir, "--no-audit", "--no-fund", "--ignore-scripts", "azurite@"+azuriteVersion)
		if output, err := install.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("npm install azurite: %w\n%s", err, output)
		}
	}
	cmd := exec.Command(filepath.Join(dir, "node_modules", ".bin", "azurite-blob"))
	cmd.Env = append(os.Environ(), "PATH="+path)
	return cmd, nil
}

func startAzurite() (endpoint string, err error) {
	cmd, err := installAzurite()
	if err != nil {
		return "", err
	}
	if cmd.Dir, err = createWorkDir(); err != nil {
		return "", err
	}
	ports, err := testenv.FreePorts(1)
	if err != nil {
		return "", err
	}
	key := base64.StdEncoding.EncodeToString([]byte("a key for tests"))
	cmd.Env = append(cmd.Env, "AZURITE_ACCOUNTS="+azureAccount+":"+key)
	cmd.Args = append(cmd.Args, "--blobHost", "127.0.0.1", "--blobPort", ports[0],
		"--inMemoryPersistence", "--silent", "--skipApiVersionCheck", "--disableTelemetry")
	process, err := testenv.StartProcess(cmd, filepath.Join(cmd.Dir, "log"), syscall.SIGKILL)
	if err != nil {
		return "", err
	}
	testenv.AtExit(process.Stop)

	endpoint = "http://127.0.0.1:" + ports[0] + "/" + azureAccount
	credential, err := container.NewSharedKeyCredential(azureAccount, key)
	if err != nil {
		return "", err
	}
	client, err := container.NewClientWithSharedKeyCredential(endpoint+"/"+bucketName, credential, nil)
	if err != nil {
		return "", err
	}
	if err := process.Await(func() error {
		_, err := client.Create(policy.WithRetryOptions(context.Background(), policy.RetryOptions{MaxRetries: -1}), nil)
		return err
	}); err != nil {
		return "", err
	}
	return endpoint, setEnvironment(map[string]string{"AZURE_STORAGE_ACCOUNT": azureAccount, "AZURE_STORAGE_KEY": key})
}
