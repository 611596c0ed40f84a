package collate

import (
	"compress/gzip"
	"embed"
	"fmt"
	"io"
	"strings"
	"sync"
)

// embeddedTables holds the output of ./generate. docs/collations.md credits the sources of the data.
//
//go:embed tables/*.gz
var embeddedTables embed.FS

// A weightTable computes the sort keys of one collation.
type weightTable interface {
	// appendKey appends the key of text to buffer.
	appendKey(buffer []byte, text string) []byte
	// keyPrefix returns a number whose order agrees with that of the keys wherever it differs. It
	// is cheaper than the key.
	keyPrefix(text string) uint64
}

// byteOrder is the name that stands for no table.
const byteOrder = "bytes"

// The prefixes of table names, which appear in translated SQL.
const (
	embeddedGlibcPrefix = "glibc-"
	hostLocalePrefix    = "host:"
	mysqlPrefix         = "mysql:"
)

var loadedTables sync.Map // weightTable by name

// loadMutex prevents concurrent queries from each loading the same table.
var loadMutex sync.Mutex

// loadTable returns the table called name. A failure is not cached, so that installing a locale
// needs no restart.
func loadTable(name string) (table weightTable, err error) {
	if loaded, ok := loadedTables.Load(name); ok {
		return loaded.(weightTable), nil
	}
	loadMutex.Lock()
	defer loadMutex.Unlock()
	if loaded, ok := loadedTables.Load(name); ok {
		return loaded.(weightTable), nil
	}
	if collation, ok := strings.CutPrefix(name, mysqlPrefix); ok {
		table, err = loadMySQLTable(collation)
	} else {
		table, err = loadGlibcTable(name)
	}
	if err == nil {
		loadedTables.Store(name, table)
	}
	return table, err
}

func readEmbeddedTable(name string) ([]byte, error) {
	file, err := embeddedTables.Open("tables/" + name + ".gz")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	reader, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("weight table %s: %w", name, err)
	}
	return io.ReadAll(reader)
}
