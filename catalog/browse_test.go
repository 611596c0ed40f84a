package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/auth"
	"github.com/larder-cache/larder/testenv"
)

func TestTheHistoryIsSearchedAndPaged(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c := openCatalog(t, newLocation())
		startJob(t, c, catalog.Job{ID: "1", Name: "Nightly", Pool: 2}, newRefreshStep("a", "a_b"), newRefreshStep("b", "axb"), newRefreshStep("c", "view", 0))
		startJob(t, c, catalog.Job{ID: "2", Pool: 1}, newRefreshStep("d", "100%"))
		claimFirstRun(t, c, "axb")

		searchRunIDs := func(search catalog.Search) (ids string) {
			search.Limit = 2
			for _, run := range must(c.Runs.Search(t.Context(), search)) {
				ids += run.ID
			}
			return ids
		}
		assert.Equal(t, "db", searchRunIDs(catalog.Search{}))
		assert.Equal(t, "a", searchRunIDs(catalog.Search{Offset: 2}))
		assert.Equal(t, "a", searchRunIDs(catalog.Search{Text: "A_"}))
		assert.Equal(t, "d", searchRunIDs(catalog.Search{Text: "%"}))
		assert.Equal(t, "b", searchRunIDs(catalog.Search{Status: model.Running}))
		assert.Equal(t, "b", searchRunIDs(catalog.Search{Text: "a", Datasets: []string{"axb", "100%"}}))
		assert.Empty(t, searchRunIDs(catalog.Search{Datasets: []string{}}))

		startJob(t, c, catalog.Job{ID: "3", Pool: 1}, newRefreshStep("e", "axb"))
		recent := must(c.Runs.RecentRuns(t.Context(), []string{"a_b", "axb", "none"}, 1))
		require.Len(t, recent, 2)
		assert.Equal(t, "ea", recent[0].ID+recent[1].ID)

		jobs := must(c.Jobs.Search(t.Context(), catalog.Search{Text: "night", Limit: 5}))
		require.Len(t, jobs, 1)
		assert.Equal(t, map[model.Status]int{model.Running: 2, model.Queued: 1}, jobs[0].Counts)
		assert.Equal(t, "a_b", jobs[0].FirstWork.Dataset)
		jobs = must(c.Jobs.Search(t.Context(), catalog.Search{Datasets: []string{"view"}, Limit: 5}))
		require.Len(t, jobs, 1)
		assert.Equal(t, map[model.Status]int{model.Queued: 1}, jobs[0].Counts)
		assert.Equal(t, "view", jobs[0].FirstWork.Dataset)
	})
}

func TestSessionIsValidOnEveryCoordinatorUntilItEnds(t *testing.T) {
	t.Setenv("ANA_PASSWORD", "secret")
	ctx, catalogs := t.Context(), openConcurrently(t, testenv.Postgres(t).URL, 2)
	const roles = "roles: {reader: {read: {}}}\n"
	setFile(t, catalogs[0], roles+`users: {ana: {role: reader, password: "${ANA_PASSWORD}"}}`)
	require.NoError(t, catalogs[1].Definitions.Sync(ctx))
	firstSessions, secondSessions := auth.New(catalogs[0], "token").Sessions(), auth.New(catalogs[1], "token").Sessions()
	isValid := func(sessions *auth.Sessions, secret, expected string) bool {
		user, ok, err := sessions.LookupUser(ctx, secret)
		require.NoError(t, err)
		return ok && user == expected
	}

	ana, signedOut, owner := must(firstSessions.Create(ctx, "ana")), must(firstSessions.Create(ctx, "ana")), must(firstSessions.Create(ctx, ""))
	assert.True(t, isValid(secondSessions, ana, "ana"))
	assert.True(t, isValid(secondSessions, owner, ""))
	require.NoError(t, secondSessions.Delete(ctx, signedOut))
	assert.False(t, isValid(firstSessions, signedOut, "ana"))
	assert.False(t, isValid(auth.New(catalogs[1], "another token").Sessions(), owner, ""))

	setFile(t, catalogs[0], roles)
	require.NoError(t, catalogs[1].Definitions.Sync(ctx))
	assert.False(t, isValid(secondSessions, ana, "ana"))

	require.NoError(t, catalogs[0].Sessions.Add(ctx, catalog.Session{ID: "expired"}, 0))
	_, ok, err := catalogs[1].Sessions.Get(ctx, "expired")
	require.NoError(t, err)
	assert.False(t, ok)
}
