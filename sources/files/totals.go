package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/objects"
)

const (
	tailBytes   = 64 << 10
	totalsWords = `(grand[ -]?|sub-?)?totals?|sum|summe|gesamt(summe)?|total[ei]|totaal|summa|suma|razem|итого|всего|合计|合計|总计`
)

var (
	totalsLabel = regexp.MustCompile(`(?i)^\s*(` + totalsWords + `):?\s*$`)
	// totalsPhrase also matches names, such as Total Energies.
	totalsPhrase = regexp.MustCompile(`(?i)(^|\s)(` + totalsWords + `)($|[\s:(])`)
	amountField  = regexp.MustCompile(`^[\s\p{Sc}]*[-−]?\p{Sc}?[\d.,` + thousandsSeparators + `]*\d[\s\p{Sc}%]*$`)

	errNotTotals = errors.New("the last row is a data row")
)

// checkTotalsRow fails if the last row appears to sum the others. Read as a data row, it would
// double every sum. It reads the whole file only if that row has a label or an empty first field.
func (f *file) checkTotalsRow(ctx context.Context) error {
	last, err := f.readLastRecord(ctx)
	if err != nil || last.nonBlankCount() == 0 {
		return err
	}
	labelIndex := slices.IndexFunc(last.fields, totalsPhrase.MatchString)
	isLabelled := labelIndex >= 0
	labelIndex = max(labelIndex, 0)
	label, startsWithLabel := last.fields[labelIndex], totalsLabel.MatchString(last.fields[0])
	hasOtherText := slices.ContainsFunc(last.fields, func(field string) bool { return field != label && !isBlank(field) && !amountField.MatchString(field) })
	if !startsWithLabel && (hasOtherText || !isLabelled && !isBlank(label)) {
		return nil
	}

	sums := make([]columnSum, len(f.csv.names))
	var previous record
	err = f.forEachRow(ctx, func(r record) error {
		if !startsWithLabel && labelIndex < len(previous.fields) && previous.fields[labelIndex] == label {
			return errNotTotals // the label is an ordinary value of its column
		}
		for i, field := range previous.fields {
			sums[i].add(field)
		}
		previous = r
		return nil
	})
	if errors.Is(err, errNotTotals) {
		return nil
	} else if err != nil {
		return err
	}
	isSparse := previous.nonBlankCount() > 1 && previous.nonBlankCount() < len(previous.fields)
	return errorAtIf(startsWithLabel && isSparse || holdsSums(previous, sums, isLabelled), f.name, previous.line,
		"looks like a row of totals; set `totals: true` to exclude it, or `totals: false` to include it")
}

// holdsSums reports whether last has a sum if it is labelled, since its other fields may be
// averages. An unlabelled row must have only sums, of at least three rows.
func holdsSums(last record, sums []columnSum, isLabelled bool) bool {
	sumCount := 0
	for i, field := range last.fields {
		if sums[i].equals(field) && (isLabelled || sums[i].count >= 3) {
			sumCount++
		}
	}
	return sumCount > 0 && (isLabelled || sumCount == last.nonBlankCount())
}

// readLastRecord parses the last line that is not blank, or returns an empty record.
func (f *file) readLastRecord(ctx context.Context) (record, error) {
	tail := make([]byte, min(f.size, tailBytes))
	if err := objects.ReadAt(ctx, f.path, tail, f.size-int64(len(tail))); err != nil {
		return record{}, err
	}
	for _, line := range slices.Backward(bytes.FieldsFunc(tail, func(c rune) bool { return c == '\r' || c == '\n' })) {
		s := scanner{dialect: *f.csv, in: bufio.NewReader(bytes.NewReader(line))}
		if r := s.readRecord(); r.nonBlankCount() > 0 {
			return r, nil
		}
	}
	return record{}, nil
}

// decimalMarks are both tried, since the file's is not known yet.
var decimalMarks = [2]rune{'.', ','}

// A columnSum is the sum of a column's numbers, for each of decimalMarks.
type columnSum struct {
	totals [2]float64
	count  int
}

func (s *columnSum) add(field string) {
	if !amountField.MatchString(field) {
		return
	}
	s.count++
	for i, mark := range decimalMarks {
		value, _ := parseAmount(field, mark)
		s.totals[i] += value
	}
}

// equals reports whether field is the sum, allowing for the rounding of each displayed value. Zero
// is no evidence, so it never is.
func (s *columnSum) equals(field string) bool {
	for i, mark := range decimalMarks {
		value, scale := parseAmount(field, mark)
		tolerance := math.Abs(value) * 1e-12
		if scale > 0 {
			tolerance += math.Pow10(-scale) * math.Sqrt(float64(s.count)) * 0.75
		}
		if amountField.MatchString(field) && value != 0 && math.Abs(value-s.totals[i]) <= tolerance {
			return true
		}
	}
	return false
}

// parseAmount ignores currency symbols and thousands separators. It returns 0 for other text.
func parseAmount(field string, decimalMark rune) (value float64, scale int) {
	plain := strings.Map(func(c rune) rune {
		switch {
		case c == decimalMark:
			return '.'
		case c == '-' || c == '−':
			return '-'
		case '0' <= c && c <= '9':
			return c
		}
		return -1
	}, field)
	value, _ = strconv.ParseFloat(plain, 64)
	_, fraction, _ := strings.Cut(plain, ".")
	return value, len(fraction)
}
