//go:build interop

package files_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

const writeDeltaTables = `
import datetime, decimal, glob, os, pyarrow
from deltalake import DeltaTable, write_deltalake

def build_rows(*ids, **extra_columns):
    return pyarrow.table({
        "id": ids,
        "city": [{2: "São Paulo/50%", 3: None}.get(i, "007") for i in ids],
        "day": [datetime.date(2026, 1, i) for i in ids],
        "at": [datetime.datetime(2026, 1, i, 13, 45, tzinfo=datetime.timezone.utc) for i in ids],
        "price": pyarrow.array([decimal.Decimal("1.50")] * len(ids), pyarrow.decimal128(9, 2)),
        "detail": [{"tags": ["a"], "n": i} for i in ids],
        **extra_columns,
    })

write_deltalake("sales", build_rows(1), partition_by=["city", "day"])
write_deltalake("sales", build_rows(2, 3, 4), mode="overwrite")
DeltaTable("sales").create_checkpoint()
for commit in glob.glob("sales/_delta_log/*.json"):
    if commit.endswith("0.json"):
        os.remove(commit)
DeltaTable("sales").delete("id = 4")
write_deltalake("sales", build_rows(5, local=[datetime.datetime(2026, 1, 5, 9)]), mode="append", schema_mode="merge")
write_deltalake("vectors", build_rows(1), configuration={"delta.enableDeletionVectors": "true"})
`

func TestInteropDeltaTableThatDeltaRSWrote(t *testing.T) {
	source := newDirSource(t)
	cmd := exec.Command(filepath.Join(testenv.Conda(t, "deltalake", "deltalake>=1.4", "pyarrow"), "python"), "-c", writeDeltaTables)
	cmd.Dir = source.Location
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))

	q := tableQuery("sales", options{})
	q.Columns = []string{"id", "city", "day", "at", "price", "detail", "local"} // a schema merge reorders the columns
	assert.Equal(t, []string{
		"id bigint|city text|day date|at timestamptz|price decimal(9,2)|detail json|local timestamp",
		`2|São Paulo/50%|2026-01-02|2026-01-02 13:45:00+00|1.50|{"tags":["a"],"n":2}|∅`,
		`3|∅|2026-01-03|2026-01-03 13:45:00+00|1.50|{"tags":["a"],"n":3}|∅`,
		`5|007|2026-01-05|2026-01-05 13:45:00+00|1.50|{"tags":["a"],"n":5}|2026-01-05 09:00:00`,
	}, readLines(t, source, q))
	assert.Contains(t, requirePermanentError(t, source, tableQuery("vectors", options{})), "deletionVectors")
}
