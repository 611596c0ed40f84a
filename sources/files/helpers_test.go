package files_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/files"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/testenv"
)

type options = model.FileOptions

func TestMain(m *testing.M) { testenv.Main(m) }

var sharedEngine = sourcetest.Engine

// newDirSource creates a source on a temporary directory. namesAndContents alternates file names
// and contents.
func newDirSource(t *testing.T, namesAndContents ...string) *files.Source {
	source := openSource(t, files.Config{Location: t.TempDir(), MemoDir: t.TempDir()})
	for i := 0; i < len(namesAndContents); i += 2 {
		writeFile(t, source, namesAndContents[i], namesAndContents[i+1])
	}
	return source
}

func openSource(t *testing.T, c files.Config) *files.Source {
	c.Engine = sharedEngine(t)
	source := files.Open(c)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

func writeFile(t *testing.T, source *files.Source, name, content string) {
	path := filepath.Join(source.Location, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func tableQuery(name string, o options) sources.Query {
	return sources.Query{Table: name, Reading: model.ReadOptions{FileOptions: o}}
}

// declareTypes returns options with `columns:`. namesAndTypes alternates names and types.
func declareTypes(namesAndTypes ...string) options {
	o := options{Columns: map[string]string{}}
	for pair := range slices.Chunk(namesAndTypes, 2) {
		o.Columns[pair[0]] = pair[1]
	}
	return o
}

// readLines returns a line of column names and types, then the sorted rows, with ∅ for NULL.
func readLines(t *testing.T, source sources.Source, q sources.Query) []string {
	t.Helper()
	schema, written, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.NoError(t, err)
	header := make([]string, len(schema))
	for i, c := range schema {
		header[i] = c.Name + " " + c.Type.String()
	}
	var lines []string
	for _, row := range sourcetest.Rows(t, schema, written) {
		for i := range row {
			if row[i] == testenv.Null {
				row[i] = "∅"
			}
		}
		lines = append(lines, strings.Join(row, "|"))
	}
	slices.Sort(lines)
	return slices.Insert(lines, 0, strings.Join(header, "|"))
}

func requirePermanentError(t *testing.T, source sources.Source, q sources.Query) string {
	t.Helper()
	_, _, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.Error(t, err)
	require.True(t, fault.IsPermanent(err), err)
	return err.Error()
}
