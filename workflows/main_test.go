package workflows

import (
	"testing"

	"github.com/larder-cache/larder/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
