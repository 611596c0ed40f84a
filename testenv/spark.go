package testenv

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// jdbcDrivers are the jars on the class path of every Spark started here.
var jdbcDrivers = []Program{
	{Name: "postgresql.jar", SearchDirs: []string{"/usr/share/java"}, Apt: []string{"libpostgresql-jdbc-java"}},
	{Name: "mariadb-java-client.jar", SearchDirs: []string{"/usr/share/java"}, Apt: []string{"libmariadb-java"}},
}

// fastSparkSettings suits small data on few cores. The two codegen settings avoid a compilation per
// query.
var fastSparkSettings = []string{
	"spark.ui.enabled=false", "spark.sql.shuffle.partitions=2", "spark.sql.adaptive.enabled=false",
	"spark.sql.codegen.wholeStage=false", "spark.sql.codegen.factoryMode=NO_CODEGEN",
	"spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}

// SparkEnvironment returns the bin directory of an environment with pyspark and Java.
func SparkEnvironment() (string, error) { return CondaEnvironment("spark", "pyspark", "openjdk=21") }

// A SparkServer is a Spark Connect server on loopback that uses two local cores.
type SparkServer struct {
	URL string
	*Process
}

// StartSpark starts a server with working directory dir. settings are name=value pairs.
func StartSpark(dir string, settings ...string) (*SparkServer, error) {
	bin, err := SparkEnvironment()
	if err != nil {
		return nil, err
	}
	homes, _ := filepath.Glob(filepath.Join(bin, "..", "lib", "python*", "site-packages", "pyspark"))
	if len(homes) == 0 {
		return nil, errors.New("pyspark not found in the environment of " + bin)
	}
	jars := make([]string, len(jdbcDrivers))
	for i, driver := range jdbcDrivers {
		if jars[i], err = driver.Find(); err != nil && driver.Install() == nil {
			jars[i], err = driver.Find()
		}
		if err != nil {
			return nil, err
		}
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(bin, "spark-submit"), "--master", "local[2]", "--driver-class-path", strings.Join(jars, ":"),
		"--class", "org.apache.spark.sql.connect.service.SparkConnectServer")
	for _, setting := range append([]string{
		"spark.connect.grpc.binding.address=127.0.0.1", "spark.connect.grpc.binding.port=" + strconv.Itoa(port), "spark.local.dir=" + dir,
	}, settings...) {
		cmd.Args = append(cmd.Args, "--conf", setting)
	}
	cmd.Args, cmd.Dir = append(cmd.Args, "spark-internal"), dir
	cmd.Env = append(os.Environ(), "JAVA_HOME="+filepath.Join(bin, "..", "lib", "jvm"), "SPARK_HOME="+homes[0], "SPARK_LOCAL_IP=127.0.0.1")
	process, err := StartProcess(cmd, filepath.Join(dir, "log"), syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	addr := "127.0.0.1:" + strconv.Itoa(port)
	return &SparkServer{URL: "sc://" + addr, Process: process}, process.Await(func() error {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

var sharedSpark = sync.OnceValues(func() (*SparkServer, error) {
	dir, err := os.MkdirTemp("", "larder-spark-")
	if err != nil {
		return nil, err
	}
	AtExit(func() { _ = os.RemoveAll(dir) })
	server, err := StartSpark(dir, fastSparkSettings...)
	if err == nil {
		AtExit(server.Stop)
	}
	return server, err
})

// Spark returns the URL of the server that the package's tests share. It is for tests tagged interop.
func Spark(t testing.TB) string {
	t.Helper()
	server, err := sharedSpark()
	require.NoError(t, err)
	return server.URL
}
