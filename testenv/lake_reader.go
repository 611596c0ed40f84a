package testenv

import (
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed lake_reader.py
var lakeReaderScript string

// A LakeReader reads lake tables with an external engine: pyiceberg or delta-rs.
type LakeReader struct {
	// Options holds the engine-specific settings for bucket access.
	Options map[string]string

	dir       string
	requests  *json.Encoder
	responses *json.Decoder
}

// A LakeFilter compares a column of a parts.Kind with a value, as a parts.Filter does.
// The zero LakeFilter selects all rows.
type LakeFilter struct {
	Column string `json:"column"`
	Kind   string `json:"kind"`
	Op     string `json:"op"`
	Value  string `json:"value"`
}

// A LakeRead is the result of reading a table with an external engine.
type LakeRead struct {
	Parquet string   // path of a file with the rows, valid until the next Read
	Types   []string // column type names of the table format
	Files   int      // number of data files left after pruning
}

// StartLakeReader starts the reader of a format, iceberg or delta, for one test.
func StartLakeReader(t testing.TB, format string) *LakeReader {
	t.Helper()
	// No Python version supports both libraries, so each has its own environment.
	name, library := "pyiceberg", "pyiceberg"
	if format == "delta" {
		name, library = "deltalake", "deltalake>=1.4"
	}
	cmd := exec.Command(filepath.Join(Conda(t, name, library, "pyarrow"), "python"), "-c", lakeReaderScript, format)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { require.NoError(t, errors.Join(in.Close(), cmd.Wait())) })
	return &LakeReader{Options: map[string]string{}, dir: t.TempDir(), requests: json.NewEncoder(in), responses: json.NewDecoder(out)}
}

// Read reads the rows that match filter from the table at location.
func (r *LakeReader) Read(t testing.TB, location string, filter LakeFilter) LakeRead {
	t.Helper()
	request := struct {
		LakeFilter
		Location string            `json:"location"`
		Options  map[string]string `json:"options"`
		To       string            `json:"to"`
	}{filter, location, r.Options, filepath.Join(r.dir, "read.parquet")}
	require.NoError(t, r.requests.Encode(request))
	var response struct {
		LakeRead
		Error string
	}
	require.NoError(t, r.responses.Decode(&response))
	require.Empty(t, response.Error, "%.100v", filter)
	response.Parquet = request.To
	return response.LakeRead
}
