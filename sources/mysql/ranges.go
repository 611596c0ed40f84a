package mysql

import (
	"context"
	"fmt"
	"math/big"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const (
	// A busy table is often briefly unlocked, so the lock is retried.
	maxLockAttempts = 8
	lockInterval    = 10 * time.Millisecond
	// lockerIdleTimeout is how many seconds a frozen larder process can block writers.
	lockerIdleTimeout = 2
	// maxSparseness is the maximum ratio of key span to row count for which equal-width ranges are
	// balanced.
	maxSparseness = 16
)

var (
	// orderedTypes are the types whose index order matches the comparison order of their literals.
	orderedTypes = []string{
		"tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "date", "datetime", "timestamp",
		"char", "varchar", "binary", "varbinary", "uuid",
	}
	// roundTripCollation matches the collations whose text converts to UTF-8 and back without loss.
	roundTripCollation = regexp.MustCompile(`^($|utf8|latin1|ascii)`)
	// volatileCondition matches a condition that may read other tables or the clock, or call a
	// function.
	volatileCondition = regexp.MustCompile(`(?i)\(|current_|utc_|localtime`)
)

// isSplittable reports whether several transactions can read q by key ranges.
func (r *relation) isSplittable(q sources.Query) bool {
	if r.table == nil || r.table.engine != "InnoDB" || len(r.key) == 0 {
		return false
	}
	firstKeyColumn, err := r.findColumn(r.key[0])
	return err == nil && !firstKeyColumn.isLocalTime && slices.Contains(orderedTypes, firstKeyColumn.declared) && roundTripCollation.MatchString(firstKeyColumn.collation) &&
		q.Filter.IsZero() && q.Keys == nil && q.Limit == 0 && !volatileCondition.MatchString(q.Where)
}

// beginParallel appends to sessions, and starts a transaction in each while one more session locks
// the table against writers, so that all see the same rows. It reports false, and retains only the
// first session, if it cannot acquire that lock without waiting.
func (s *snapshot) beginParallel(ctx context.Context, sessions *[]*session, maxSessions int) (isParallel bool, err error) {
	if s.pool.budget.Size() < 3 {
		return false, nil
	}
	locker := s.pool.tryAcquire(ctx)
	if locker == nil {
		return false, nil
	}
	defer s.pool.release(locker)
	for len(*sessions) < min(maxSessions, max(2, runtime.GOMAXPROCS(0))) {
		c := s.pool.tryAcquire(ctx)
		if c == nil {
			break
		}
		*sessions = append(*sessions, c)
	}
	if len(*sessions) > 1 {
		isParallel = locker.withoutLockWait(ctx, lockerIdleTimeout, func() error { return s.beginLocked(ctx, locker, *sessions) }) == nil
	}
	if !isParallel {
		for _, c := range (*sessions)[1:] {
			s.pool.endTransaction(c)
		}
		*sessions = (*sessions)[:1]
		return false, nil
	}
	s.ranges, err = s.splitRanges(ctx, (*sessions)[0], maxSessions)
	return true, err
}

func (r *relation) beginLocked(ctx context.Context, locker *session, readers []*session) error {
	lock := "lock tables " + r.from + " read"
	err := locker.exec(ctx, lock)
	for attempt := 1; attempt < maxLockAttempts && locker.mariadb && hasErrorNumber(err, errLockWait); attempt++ {
		time.Sleep(lockInterval)
		err = locker.exec(ctx, lock)
	}
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, c := range readers {
		group.Go(func() error { return r.beginTransaction(ctx, c) })
	}
	err = group.Wait()
	// A successful unlock proves that the lock was held throughout.
	if unlockErr := locker.exec(ctx, "unlock tables"); unlockErr != nil {
		locker.Close()
		return unlockErr
	}
	return err
}

// splitRanges returns up to count ranges of the key's first column. The first has no lower bound
// and the last no upper bound.
func (r *relation) splitRanges(ctx context.Context, c *session, count int) ([]string, error) {
	firstKeyColumn, err := r.findColumn(r.key[0])
	if err != nil {
		return nil, err
	}
	bounds, err := r.computeEvenBounds(ctx, c, firstKeyColumn, count)
	if err == nil && bounds == nil {
		bounds, err = r.scanBounds(ctx, c, firstKeyColumn, count)
	}
	ranges, lower := make([]string, 0, count), "true"
	for _, bound := range bounds {
		ranges = append(ranges, lower+" and "+quoteName(firstKeyColumn.Name)+" < "+bound)
		lower = quoteName(firstKeyColumn.Name) + " >= " + bound
	}
	return append(ranges, lower), err
}

// computeEvenBounds divides the span of a dense integer key, and returns nil for any other key.
func (r *relation) computeEvenBounds(ctx context.Context, c *session, firstKeyColumn column, count int) ([]string, error) {
	if !strings.HasSuffix(firstKeyColumn.declared, "int") {
		return nil, nil
	}
	minMax, err := c.queryRow(ctx, fmt.Sprintf("select min(%s), max(%[1]s) from %s", quoteName(firstKeyColumn.Name), r.from))
	if err != nil {
		return nil, err
	}
	low, _ := new(big.Int).SetString(minMax[0], 10)
	high, _ := new(big.Int).SetString(minMax[1], 10)
	if low == nil || high == nil {
		return nil, nil
	}
	span := high.Sub(high, low)
	if !span.IsInt64() || span.Int64()/maxSparseness > r.table.Rows {
		return nil, nil
	}
	bounds, step := make([]string, count-1), big.NewInt(span.Int64()/int64(count)+1)
	for i := range bounds {
		bounds[i] = low.Add(low, step).String()
	}
	return bounds, nil
}

// scanBounds makes the server scan the index, which costs far less than sending the rows.
func (r *relation) scanBounds(ctx context.Context, c *session, firstKeyColumn column, count int) ([]string, error) {
	var bounds []string
	for after := "true"; len(bounds) < count-1; after = quoteName(firstKeyColumn.Name) + " > " + bounds[len(bounds)-1] {
		rows, err := c.queryRows(ctx, fmt.Sprintf("select %s from %s where %s order by 1 limit 1 offset %d",
			quoteName(firstKeyColumn.Name), r.from, after, max(r.table.Rows/int64(count), 1)))
		if err != nil || len(rows) == 0 {
			return bounds, err
		}
		switch value := rows[0][0]; {
		case firstKeyColumn.collation != "":
			bounds = append(bounds, firstKeyColumn.collatedLiteral(value))
		case firstKeyColumn.Type.Kind == parts.Binary:
			bounds = append(bounds, bytesLiteral(value))
		case numberPattern.MatchString(value):
			bounds = append(bounds, value)
		default:
			bounds = append(bounds, textLiteral(value))
		}
	}
	return bounds, nil
}
