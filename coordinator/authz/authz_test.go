package authz_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/workflows"
)

func TestZeroPermissionsAllowNothing(t *testing.T) {
	var p authz.Permissions
	job := model.JobRun{Runs: []model.Run{{Dataset: "orders"}}}
	for _, err := range []error{
		p.AuthorizeApply(), p.AuthorizeOperate("orders"), p.AuthorizeOperateAll("clear results"), p.AuthorizeChange("*"),
		p.AuthorizeSubmit(workflows.JobRequest{All: true}), p.AuthorizeSchedule("orders"), p.AuthorizeControl(job),
		p.AuthorizeCreateJob(), p.AuthorizeChangeJob("hourly"),
	} {
		assert.Equal(t, pg.Denied, pg.Code(err))
	}
	assert.NotContains(t, []bool{
		p.IsOwner(), p.CanRead("orders"), p.CanView("orders"), p.CanViewSource("shop"), p.CanAdminister("orders"), p.CanAdministerAll(),
	}, true)
	assert.Empty(t, p.FilterRuns(job.Runs))
}
