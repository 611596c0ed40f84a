package testenv_test

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

func blockForever() { <-make(chan struct{}) }

func TestLeakedGoroutineFailsThePackage(t *testing.T) {
	const childVariable = "LARDER_TEST_LEAK"
	if os.Getenv(childVariable) != "" {
		go blockForever()
		require.Eventually(t, func() bool { return testenv.CheckGoroutineLeaks() != nil }, time.Minute, 10*time.Millisecond)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	output, err := child.CombinedOutput()
	require.Error(t, err)
	require.Regexp(t, `(?s)^PASS\n.*leaked goroutines.*blockForever`, string(output))
}
