package database

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A csvFormat is how the engine encodes rows for a server to read.
type csvFormat struct {
	columnSQL func(parts.Column) string // returns the DuckDB expression for a column
	options   string                    // of DuckDB's CSV writer
}

// A sender uploads a file to the server, and returns its row count.
type sender func(context.Context, *os.File) (int64, error)

// transferParts sends the rows of the parts in list. The engine converts each part to CSV while the
// server reads the previous one.
func (s *session) transferParts(ctx context.Context, list []parts.Part, schema parts.Schema, format csvFormat, send sender) (rows int64, err error) {
	if len(list) == 0 {
		return 0, nil
	}
	dir, err := s.Files.CreateTempDir()
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	group, ctx := errgroup.WithContext(ctx)
	files := make(chan string)
	group.Go(func() error {
		defer close(files)
		for i, part := range list {
			file := filepath.Join(dir, strconv.Itoa(i)+".csv")
			if err := s.writeCSV(ctx, part, schema, format, file); err != nil {
				return err
			}
			select {
			case files <- file:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		for file := range files {
			copied, err := sendFile(ctx, file, send)
			if err != nil {
				return err
			}
			rows += copied
		}
		return nil
	})
	err = group.Wait()
	return rows, err
}

func sendFile(ctx context.Context, path string, send sender) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = file.Close(), os.Remove(path) }()
	return send(ctx, file)
}

func (s *session) writeCSV(ctx context.Context, part parts.Part, schema parts.Schema, format csvFormat, file string) error {
	rows, err := s.Files.OpenParts(ctx, []parts.Part{part}, schema, nil)
	if err != nil {
		return err
	}
	defer rows.Close()
	values := make([]string, len(schema))
	for i, column := range schema {
		values[i] = format.columnSQL(column)
	}
	_, err = s.Files.DB().ExecContext(ctx, fmt.Sprintf("copy (select %s from %s) to %s (format csv, header false, %s)",
		strings.Join(values, ", "), rows.SQL, sqltext.String(file), format.options))
	return engine.ClassifyError(err)
}
