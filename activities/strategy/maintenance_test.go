package strategy

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

// An emptyCatalog has no definitions and no materializations.
type emptyCatalog struct{ Catalog }

func (emptyCatalog) Current(context.Context) (*model.Definitions, error) {
	return nil, errors.New("no definitions")
}

func (emptyCatalog) Materializations(context.Context, string) ([]Materialization, error) {
	return nil, nil
}

type hookedSupervisor struct {
	Supervisor
	checkAlive func() error
}

func (s hookedSupervisor) CheckAlive(context.Context) error { return s.checkAlive() }

func TestFrozenMaintenanceDeletesNothingOfALaterRun(t *testing.T) {
	for _, operation := range []model.Operation{model.Maintain, model.Drop} {
		runner := &Runner{Catalog: emptyCatalog{}, Staging: t.TempDir()}
		attempt := Attempt{Work: model.Work{Dataset: "orders", Operation: operation}}
		writePlan := func(run string) string {
			path := runner.stagingOf("orders").subdirectory(run).file("plan.json")
			require.NoError(t, objects.WriteUnsynced(t.Context(), path, []byte("{}")))
			return path
		}

		// The process freezes after its last successful heartbeat.
		earlier, later := writePlan("earlier"), ""
		runner.Supervisor = hookedSupervisor{checkAlive: func() error { later = writePlan("later"); return nil }}
		_, err := runner.Plan(t.Context(), attempt)
		require.NoError(t, err)
		require.NoFileExists(t, earlier)
		require.FileExists(t, later)

		// The process freezes before it lists the files.
		errTimedOut := errors.New("the activity has timed out")
		runner.Supervisor = hookedSupervisor{checkAlive: func() error { return errTimedOut }}
		_, err = runner.Plan(t.Context(), attempt)
		require.ErrorIs(t, err, errTimedOut)
		require.FileExists(t, later)
	}
}

type hangingTier struct{ tiers.Tier }

func (hangingTier) Commit(ctx context.Context, _ tiers.Table, _ tiers.Change) (tiers.Head, error) {
	<-ctx.Done()
	return tiers.Head{}, ctx.Err()
}

func TestHangingCommitTimesOutWithTransientError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cache{tier: hangingTier{}}
		_, err := c.commitChange(t.Context(), tiers.Table{}, tiers.Change{Base: tiers.Head{Bytes: 60 << 20}})
		require.EqualError(t, err, "its tier's commit timed out after 11m0s")
		require.False(t, fault.IsPermanent(err))
	})
}
