package strategy

import (
	"context"
	"crypto/sha256"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
)

// A stagingDir is a directory for data that must not go through Temporal: a run's plan, its part
// lists, and the parts that are not a tier's final files.
type stagingDir string

// StagingDirectory returns the staging directory of a dataset's runs, which its maintenance clears.
// root is Runner.Staging.
func StagingDirectory(root, dataset string) string {
	return string(stagingDir(root).subdirectory(dataset))
}

func (r *Runner) stagingOf(dataset string) stagingDir {
	return stagingDir(StagingDirectory(r.Staging, dataset))
}

// subdirectory names a subdirectory by the hash of name, since dataset names and request ids are
// arbitrary text.
func (s stagingDir) subdirectory(name string) stagingDir {
	sum := sha256.Sum256([]byte(name))
	return stagingDir(s.file(fmt.Sprintf("%x", sum[:10])))
}

func (s stagingDir) file(name string) string { return objects.Join(string(s), name) }

func (s stagingDir) target(schema parts.Schema) parts.Target {
	return parts.Target{Dir: string(s), Schema: schema}
}

func (s stagingDir) remove(ctx context.Context) error { return objects.RemoveAll(ctx, string(s)) }

func (s stagingDir) savePlan(ctx context.Context, p *plan) error {
	return objects.SaveJSON(ctx, s.file("plan.json"), p)
}

func (s stagingDir) loadPlan(ctx context.Context) (*plan, error) {
	return objects.LoadJSON[*plan](ctx, s.file("plan.json"))
}

// chunkFile returns the path of the file that lists a finished chunk's parts. A resumed attempt has
// the Series of the attempt that it resumes.
func (s stagingDir) chunkFile(p *plan, chunk int) string {
	return s.file(fmt.Sprintf("chunk-%d-%d.json", p.Series, chunk))
}

// loadAllParts returns the parts of every chunk, in chunk order.
func (s stagingDir) loadAllParts(ctx context.Context, p *plan) ([]parts.Part, error) {
	lists := make([][]parts.Part, p.chunkCount())
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	for chunk := range lists {
		group.Go(func() (err error) {
			lists[chunk], err = objects.LoadJSON[[]parts.Part](ctx, s.chunkFile(p, chunk))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var all []parts.Part
	for _, list := range lists {
		all = append(all, list...)
	}
	return all, nil
}
