// Command generate writes one weight table of package collate to standard output.
//
//	generate glibc LC_COLLATE_FILE > tables/glibc-2.28.gz
//	generate mysql DSN COLLATION LEVEL > tables/mysql-general_ci.gz
//
// LC_COLLATE_FILE is the output of `localedef -i en_US -f UTF-8`. The tables 0900_level1 to
// 0900_level3 are the levels of MySQL's utf8mb4_0900_as_cs. The others come from MariaDB, with LEVEL
// 0 for the whole weight string.
package main

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	_ "github.com/go-sql-driver/mysql"
)

func main() {
	table, err := buildTable(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	compressor, _ := gzip.NewWriterLevel(os.Stdout, gzip.BestCompression) // the level is valid
	_, err = compressor.Write(table)
	if err = errors.Join(err, compressor.Close()); err != nil {
		log.Fatal(err)
	}
}

func buildTable(args []string) ([]byte, error) {
	switch {
	case len(args) == 2 && args[0] == "glibc":
		file, err := os.ReadFile(args[1])
		if err != nil {
			return nil, err
		}
		const wideTablesOffset = 4 * (2 + 6) // of the offset of the first item that only wide characters need
		return file[:binary.LittleEndian.Uint32(file[wideTablesOffset:])], nil
	case len(args) == 4 && args[0] == "mysql":
		db, err := sql.Open("mysql", args[1])
		if err != nil {
			return nil, err
		}
		level, err := strconv.Atoi(args[3])
		if err != nil {
			return nil, err
		}
		return server{db, args[2], level}.buildTable()
	}
	return nil, errors.New("usage: generate glibc LC_COLLATE_FILE | generate mysql DSN COLLATION LEVEL")
}

type server struct {
	db        *sql.DB
	collation string
	level     int
}

// buildTable returns the format that collate's parseMySQLLevel reads.
func (s server) buildTable() (table []byte, err error) {
	texts := make([]string, utf8.MaxRune+1)
	for c := range texts {
		texts[c] = string(rune(c))
	}
	candidates, err := listContractionCandidates()
	if err != nil {
		return nil, err
	}
	var weights [][]uint16
	for batch := range slices.Chunk(append(texts, candidates...), 1<<16) {
		found, err := s.queryWeights(batch)
		if err != nil {
			return nil, err
		}
		weights = append(weights, found...)
	}
	var previous [256]uint16
	appendRecord := func(record []uint16) {
		table = append(table, byte(len(record)))
		for i, weight := range record {
			table, previous[i] = binary.BigEndian.AppendUint16(table, weight-previous[i]), weight
		}
	}
	for _, record := range weights[:len(texts)] {
		appendRecord(record)
	}
	for i, candidate := range candidates {
		var separate []uint16
		for _, c := range candidate {
			separate = append(separate, weights[c]...)
		}
		if record := weights[len(texts)+i]; !slices.Equal(record, separate) {
			table = append(append(table, byte(len(candidate))), candidate...)
			appendRecord(record)
		}
	}
	return table, nil
}

// listContractionCandidates lists the contractions of the Unicode Collation Algorithm, longest first.
func listContractionCandidates() (candidates []string, err error) {
	source, err := os.ReadFile("/usr/share/i18n/locales/iso14651_t1_common")
	for _, match := range regexp.MustCompile(`(?m)^collating-element \S+ from "<U(.*?)>"`).FindAllSubmatch(source, -1) {
		var text []rune
		for digits := range bytes.SplitSeq(match[1], []byte("><U")) {
			c, _ := strconv.ParseInt(string(digits), 16, 32) // the file is valid
			text = append(text, rune(c))
		}
		candidates = append(candidates, string(text))
	}
	slices.SortStableFunc(candidates, func(a, b string) int { return len(b) - len(a) })
	return candidates, err
}

func (s server) queryWeights(texts []string) (weights [][]uint16, err error) {
	hexTexts := make([]string, len(texts))
	for i, text := range texts {
		hexTexts[i] = fmt.Sprintf("%x", text)
	}
	list, _ := json.Marshal(hexTexts) // strings are always serializable
	charset, _, _ := strings.Cut(s.collation, "_")
	rows, err := s.db.Query(fmt.Sprintf(`select weight_string(convert(convert(unhex(digits) using utf8mb4) using %s) collate %s)
		from json_table(?, '$[*]' columns (position for ordinality, digits varchar(40) path '$')) as texts order by position`, charset, s.collation), string(list))
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var encoded []byte
		if err := rows.Scan(&encoded); err != nil {
			return nil, err
		}
		if text := texts[len(weights)]; charset == "utf8mb4" {
			weights = append(weights, s.decodeLevel(encoded))
		} else {
			weights = append(weights, decodeSingleByteWeights(text, encoded))
		}
	}
	return weights, rows.Err()
}

func (s server) decodeLevel(encoded []byte) (weights []uint16) {
	level := 1
	for pair := range slices.Chunk(encoded, 2) {
		if weight := binary.BigEndian.Uint16(pair); weight == 0 && s.level > 0 {
			level++
		} else if s.level == 0 || level == s.level {
			weights = append(weights, weight)
		}
	}
	return weights
}

// decodeSingleByteWeights gives a character that the character set lacks, and that the server has
// replaced with a question mark, weights that equal no other character's.
func decodeSingleByteWeights(text string, encoded []byte) (weights []uint16) {
	for i, c := range []rune(text) {
		if encoded[i] == '?' && c != '?' {
			weights = append(weights, 0x100+uint16(c>>16), uint16(c)|0x8000, 0x100+uint16(c>>15&1))
		} else {
			weights = append(weights, uint16(encoded[i]))
		}
	}
	return weights
}
