package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/fault"
)

const rowSecurityRemedy = "give that role BYPASSRLS or a policy with USING (true), or set `row_security: true` in the mapping to read only the visible rows"

// restrictedTableQuery finds a table, among $1 or else those that the transaction has locked, whose
// policies may hide rows. A view reads its tables as its owner, so owners are checked too, and the
// current user only where it has a privilege on the table.
const restrictedTableQuery = `
	with locked as (select c.* from pg_class c where c.oid in (select relation from pg_locks where pid = pg_backend_pid() and locktype = 'relation'))
	select t.oid::regclass::text, r.rolname from locked t, pg_roles r
	where t.relrowsecurity and t.oid = coalesce(to_regclass($1), t.oid)
		and (r.rolname = current_user or $1 is null and r.oid in (select relowner from locked where relkind = 'v'))
		and has_any_column_privilege(r.oid, t.oid, 'select') and not r.rolsuper and not r.rolbypassrls
		and (t.relforcerowsecurity or not pg_has_role(r.oid, t.relowner, 'usage'))
		and (select coalesce(bool_or(polpermissive and is_true) and bool_and(polpermissive or is_true), false) is false
			from pg_policy, lateral (select pg_get_expr(polqual, polrelid) = 'true' as is_true) as qual
			where polrelid = t.oid and polcmd in ('r', '*') and polqual is not null
				and exists (select from unnest(polroles) as grantee where case when grantee = 0 then true else pg_has_role(r.oid, grantee, 'usage') end))
	limit 1`

// isRowSecurityError reports whether a statement failed because row_security is off and policies
// apply to it.
func isRowSecurityError(err error) bool {
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && serverErr.Routine == "check_enable_rls"
}

// checkPoliciesHideNothing fails unless the policies that apply to r accept every row. onlyTable
// restricts the check to r's own table.
func (r *relation) checkPoliciesHideNothing(ctx context.Context, conn *pgx.Conn, onlyTable bool) error {
	var tableName *string
	if onlyTable {
		tableName = &r.from
	}
	var table, role string
	err := conn.QueryRow(ctx, restrictedTableQuery, tableName).Scan(&table, &role)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.Permanentf("row security on table %s hides rows from role %q; %s", table, role, rowSecurityRemedy)
}
