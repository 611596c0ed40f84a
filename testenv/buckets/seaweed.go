package buckets

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

// ReadOnly is appended to the URL that S3 returns, to authenticate as a read-only user.
const ReadOnly = "&profile=reader"

const (
	region     = "us-east-1"
	identities = `{"identities": [
		{"name": "admin", "credentials": [{"accessKey": "writer", "secretKey": "test"}], "actions": ["Admin", "Read", "List", "Write"]},
		{"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "test"}], "actions": ["Read", "List"]}]}`
	profiles = "[default]\naws_access_key_id = writer\naws_secret_access_key = test\n" +
		"[reader]\naws_access_key_id = reader\naws_secret_access_key = test\n"
)

// A Seaweed is a running SeaweedFS.
type Seaweed struct{ S3, Catalog string }

// StartSeaweed starts the process's SeaweedFS, or returns it.
var StartSeaweed = sync.OnceValues(startSeaweed)

// Root returns the URL of a new, empty prefix.
func (s Seaweed) Root() string {
	return "s3://" + bucketName + "/" + newPrefix() + "?endpoint=" + s.S3
}

// ReaderOptions returns the connection options of a testenv.LakeReader for format.
func (s Seaweed) ReaderOptions(format string) map[string]string {
	if format == "delta" {
		return map[string]string{
			"aws_endpoint": s.S3, "aws_access_key_id": "reader", "aws_secret_access_key": "test", "aws_region": region, "allow_http": "true",
		}
	}
	return map[string]string{"s3.endpoint": s.S3, "s3.access-key-id": "reader", "s3.secret-access-key": "test", "s3.region": region}
}

// S3 returns the URL of an empty prefix on SeaweedFS.
func S3(t testing.TB) string { return mustStart(t, StartSeaweed).Root() }

var createTableBucket = sync.OnceValue(func() error {
	s, _ := StartSeaweed()
	return sendSignedRequest(http.MethodPut, s.S3+"/buckets", "s3tables", `{"name": "tables"}`)
})

// RESTCatalog returns the URL of a lake, and that of an empty namespace in the Iceberg
// catalog that lists its tables.
func RESTCatalog(t testing.TB) (root, catalog string) {
	s := mustStart(t, StartSeaweed)
	require.NoError(t, createTableBucket())
	return "s3://tables?endpoint=" + s.S3, s.Catalog + "?warehouse=s3://tables&prefix=tables&namespace=n" + newPrefix() +
		"&rest.sigv4-enabled=true&rest.signing-name=s3&rest.signing-region=" + region
}

func startSeaweed() (Seaweed, error) {
	bin, err := testenv.CondaEnvironment("seaweedfs", "seaweedfs")
	if err != nil {
		return Seaweed{}, err
	}
	dir, err := createWorkDir()
	if err != nil {
		return Seaweed{}, err
	}
	pathTo := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(os.WriteFile(pathTo("s3.json"), []byte(identities), 0o600), os.WriteFile(pathTo("credentials"), []byte(profiles), 0o600)); err != nil {
		return Seaweed{}, err
	}
	flags := []string{"s3.port", "s3.port.iceberg", "s3.port.grpc", "master.port", "master.port.grpc",
		"volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	ports, err := testenv.FreePorts(len(flags))
	if err != nil {
		return Seaweed{}, err
	}
	cmd := exec.Command(filepath.Join(bin, "weed"), "server", "-ip=127.0.0.1", "-dir="+dir, "-s3", "-s3.config="+pathTo("s3.json"),
		"-master.telemetry=false", "-master.electionTimeout=500ms", "-master.heartbeatInterval=100ms",
		"-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0",
		"-filer.localSocket="+pathTo("filer.sock"), "-s3.localSocket="+pathTo("s3.sock"))
	for i, flag := range flags {
		cmd.Args = append(cmd.Args, "-"+flag+"="+ports[i])
	}
	cmd.Dir = dir
	process, err := testenv.StartProcess(cmd, pathTo("log"), syscall.SIGKILL)
	if err != nil {
		return Seaweed{}, err
	}
	testenv.AtExit(process.Stop)
	s := Seaweed{S3: "http://127.0.0.1:" + ports[0], Catalog: "http://127.0.0.1:" + ports[1]}
	if err := process.Await(func() error { return sendSignedRequest(http.MethodPut, s.S3+"/"+bucketName, "s3", "") }); err != nil {
		return s, err
	}
	if err := process.Await(func() error { return sendSignedRequest(http.MethodPut, s.S3+"/"+bucketName+"/ready", "s3", "ready") }); err != nil {
		return s, err
	}
	return s, setEnvironment(map[string]string{
		"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "test", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_SHARED_CREDENTIALS_FILE": pathTo("credentials"), "AWS_CONFIG_FILE": pathTo("no-config"),
		"AWS_REGION": region, "AWS_EC2_METADATA_DISABLED": "true",
	})
}

// sendSignedRequest sends a request signed with the admin user's credentials.
func sendSignedRequest(method, url, service, body string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader([]byte(body)))
	if err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(body))
	request.Header.Set("X-Amz-Content-Sha256", hex.EncodeToString(sum[:]))
	writer := aws.Credentials{AccessKeyID: "writer", SecretAccessKey: "test"}
	if err := signer.NewSigner().SignHTTP(ctx, writer, request, hex.EncodeToString(sum[:]), service, region, time.Now()); err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	responseBody, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, responseBody)
	}
	return errors.Join(err, response.Body.Close())
}
