package delta

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// A log is the result of replaying a table's actions up to one version.
type log struct {
	version      int64
	checkpointed int64 // the version of the last checkpoint that is known to exist
	protocol     protocol
	metaData     metaData
	txn          txn
	adds         map[string]*add
	removes      map[string]*remove
}

func logOf(s *format.State) log {
	l, _ := s.Log.(log)
	return l
}

// withActions returns the log after actions, without modifying l.
func (l log) withActions(actions []action) log {
	adds, removes := map[string]*add{}, map[string]*remove{}
	maps.Copy(adds, l.adds)
	maps.Copy(removes, l.removes)
	l.adds, l.removes = adds, removes
	for _, a := range actions {
		switch {
		case a.Protocol != nil:
			l.protocol = *a.Protocol
		case a.MetaData != nil:
			l.metaData = *a.MetaData
		case a.Txn != nil && a.Txn.AppID == appID:
			l.txn = *a.Txn
		case a.Add != nil:
			l.adds[a.Add.Path] = a.Add
			delete(l.removes, a.Add.Path)
		case a.Remove != nil:
			l.removes[a.Remove.Path] = a.Remove
			delete(l.adds, a.Remove.Path)
		}
	}
	return l
}

func (l log) newState(record format.Record, files []format.File) *format.State {
	return &format.State{Record: record, Files: files, Entry: entryName(l.version, commitSuffix), Log: l}
}

// Load implements format.Format.
func (Format) Load(ctx context.Context, loc format.Location, cached *format.State) (*format.State, error) {
	if cached != nil {
		next := entryName(logOf(cached).version+1, commitSuffix)
		if same, err := format.IsLogUnchanged(ctx, cached.Record.Table, objects.Join(loc.Dir, cached.Entry), objects.Join(loc.Dir, next)); same || err != nil {
			return cached, err
		}
	}
	listed, err := objects.List(ctx, objects.Join(loc.Dir, logDirectory))
	if err != nil {
		return nil, err
	}
	var commits, checkpoints []int64
	for _, entry := range listed {
		switch version, suffix := parseEntry(logDirectory + "/" + entry.Name); suffix {
		case commitSuffix:
			commits = append(commits, version)
		case checkpointSuffix:
			checkpoints = append(checkpoints, version)
		}
	}
	if len(commits) == 0 {
		return nil, nil
	}
	slices.Sort(commits)
	l := log{version: slices.Max(commits)}
	record, ownVersion, err := findLastRecord(ctx, loc, commits)
	if err != nil {
		return nil, err
	}
	if record.Dropped || record.Altered != "" {
		return l.newState(record, nil), nil
	}
	for _, version := range checkpoints {
		if version <= ownVersion {
			l.checkpointed = max(l.checkpointed, version)
		}
	}
	actions, err := readActions(ctx, loc, l.checkpointed, ownVersion)
	if err != nil {
		return nil, err
	}
	l = l.withActions(actions)
	files, err := l.listFiles(record.Schema())
	if err != nil {
		return nil, fault.Permanentf("%s: %w", loc.PublicPath, err)
	}
	return l.newState(record, files), nil
}

// findLastRecord finds larder's last commit, and records in Altered what later commits changed.
func findLastRecord(ctx context.Context, loc format.Location, commits []int64) (format.Record, int64, error) {
	var later []action
	for _, version := range slices.Backward(commits[max(0, len(commits)-4*format.MaxRetainedCommits):]) {
		actions, err := readCommit(ctx, loc, entryName(version, commitSuffix))
		if err != nil {
			return format.Record{}, 0, err
		}
		if len(actions) > 0 && actions[0].CommitInfo != nil && actions[0].CommitInfo.Record != nil {
			record := *actions[0].CommitInfo.Record
			record.Altered = cmp.Or(record.Altered, describeAlteration(later))
			return record, version, nil
		}
		later = append(later, actions...)
	}
	return format.Record{}, 0, format.NewForeignError(loc)
}

// describeAlteration describes how another engine's actions change a table. It returns "" for a
// vacuum.
func describeAlteration(actions []action) string {
	var vectors, features, other string
	for _, a := range actions {
		switch {
		case a.Add != nil && a.Add.DeletionVector != nil:
			vectors = "added deletion vectors"
		case a.Protocol != nil:
			features = fmt.Sprintf("changed its protocol to reader version %d and writer version %d", a.Protocol.MinReaderVersion, a.Protocol.MinWriterVersion)
			if names := slices.Concat(a.Protocol.ReaderFeatures, a.Protocol.WriterFeatures); len(names) > 0 {
				slices.Sort(names)
				features += " with the features " + strings.Join(slices.Compact(names), ", ")
			}
		case a.Add != nil || a.Remove != nil || a.MetaData != nil:
			other = "changed its rows, columns or settings"
		}
	}
	return cmp.Or(vectors, features, other)
}

// readActions returns the actions of checkpoint, unless that is 0, and of the later commits up to
// last.
func readActions(ctx context.Context, loc format.Location, checkpoint, last int64) ([]action, error) {
	var names []string
	for version := checkpoint; version <= last; version++ {
		names = append(names, entryName(version, commitSuffix))
	}
	if checkpoint > 0 {
		names[0] = entryName(checkpoint, checkpointSuffix)
	}
	return readEntries(ctx, loc, names)
}

// readEntries returns the actions of the commits and checkpoint parts called names, in that order.
func readEntries(ctx context.Context, loc format.Location, names []string) ([]action, error) {
	entries := make([][]action, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	for i, name := range names {
		read := readCheckpoint
		if strings.HasSuffix(name, commitSuffix) {
			read = readCommit
		}
		group.Go(func() (err error) {
			entries[i], err = read(ctx, loc, name)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(entries...), err
}

func readCommit(ctx context.Context, loc format.Location, name string) ([]action, error) {
	lines, err := objects.ReadFile(ctx, objects.Join(loc.Dir, name))
	if err != nil {
		return nil, err
	}
	actions, err := decodeActions(bytes.NewReader(lines))
	if err != nil {
		return nil, fault.Permanentf("%s/%s is not a Delta commit that larder can read: %w", loc.PublicPath, name, err)
	}
	return actions, nil
}
