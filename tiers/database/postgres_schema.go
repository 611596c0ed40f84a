package database

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
)

// markerConstraint is the name of a constraint that identifies larder's tables. Unlike an oid, it
// survives a dump and restore.
const markerConstraint = "made_by_larder"

// relationLookupSQL returns the SQL that finds table in the schema without any privilege on it.
func relationLookupSQL(table string) string {
	return "pg_class c join pg_namespace n on n.oid = c.relnamespace where n.nspname = '" + postgresSchema + "' and c.relname = " + sqltext.String(table)
}

func (s *postgresConn) readOwner(ctx context.Context) (string, error) {
	found, err := queryValue(ctx, s, "select 1 from "+relationLookupSQL(installationTable))
	if err != nil || found == "" {
		return "", err
	}
	id, err := queryValue(ctx, s, "select id from "+qualifyTable(s, installationTable))
	if isDenied(err) {
		return "", fault.Permanentf("user %s cannot use schema %q, which another user set up; choose another tier, or have an administrator run: "+
			"grant usage, create on schema %[2]s to %[1]s; grant all on all tables in schema %[2]s to %[1]s", s.user(), postgresSchema)
	}
	return id, err
}

func isDenied(err error) bool {
	const insufficientPrivilege = "42501"
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && cause.Code == insufficientPrivilege
}

func (s *postgresConn) user() string {
	return sqltext.Name(s.conn.PgConn().ParameterStatus("session_authorization"))
}

// setUpSchema supports a schema that an administrator created for a user without that privilege.
func (s *postgresConn) setUpSchema(ctx context.Context, tier *session) error {
	ready, err := tier.isSetUp(ctx)
	if err == nil && !ready {
		if err = exec(ctx, s, "select pg_advisory_xact_lock(hashtext('larder._installation'))"); err == nil {
			ready, err = tier.isSetUp(ctx)
		}
	}
	if err != nil {
		return err
	}
	allowed, err := queryValue(ctx, s, "select has_schema_privilege(oid, 'create') and has_schema_privilege(oid, 'usage') "+
		"from pg_namespace where nspname = "+s.quoteString(postgresSchema))
	switch {
	case err != nil:
		return err
	case allowed == "f":
		return s.newCannotCreateError("grant usage, create on schema " + postgresSchema + " to ")
	case allowed == "":
		if err := exec(ctx, s, "create schema "+postgresSchema); isDenied(err) {
			return s.newCannotCreateError("create schema " + postgresSchema + " authorization ")
		} else if err != nil {
			return err
		}
	case ready:
		return nil
	}
	return s.createMetadataTables(ctx, tier.Installation)
}

func (s *postgresConn) newCannotCreateError(remedy string) error {
	return fault.Permanentf("user %s cannot create tables in schema %q; choose another tier, or have an administrator run: %s%[1]s",
		s.user(), postgresSchema, remedy)
}

func (s *postgresConn) createMetadataTables(ctx context.Context, installation string) error {
	for table, columns := range map[string]string{
		qualifyTable(s, installationTable): "id text primary key",
		qualifyTable(s, headsTable):        "name text primary key, record text not null",
	} {
		if err := exec(ctx, s, "create table "+table+" ("+columns+")"); err != nil {
			return err
		}
		if err := s.revokeDefaultPrivileges(ctx, table); err != nil {
			return err
		}
	}
	return exec(ctx, s, "insert into "+qualifyTable(s, installationTable)+" values ("+s.quoteString(installation)+")")
}

// revokeDefaultPrivileges revokes what default privileges granted to other roles on a new table: a
// cache table has none of its source's row security or column grants.
func (s *postgresConn) revokeDefaultPrivileges(ctx context.Context, table string) error {
	grantees, err := queryValue(ctx, s, "select string_agg(distinct case a.grantee when 0 then 'public' else a.grantee::regrole::text end, ', ') "+
		"from pg_class c, aclexplode(c.relacl) a where c.oid = "+s.quoteString(table)+"::regclass and a.grantee <> c.relowner")
	if err != nil || grantees == "" {
		return err
	}
	return exec(ctx, s, "revoke all on "+table+" from "+grantees)
}

func (s *postgresConn) inspectTable(ctx context.Context, c *cache) error {
	marked, err := queryValue(ctx, s, "select exists (select from pg_constraint where conrelid = c.oid and conname = '"+markerConstraint+"') from "+relationLookupSQL(c.name))
	c.exists, c.foreign = marked == "t", marked == "f"
	return err
}

func (s *postgresConn) estimateSize(ctx context.Context, c *cache) (string, error) {
	return queryValue(ctx, s, "select pg_total_relation_size("+s.quoteString(c.qualifiedName)+"::regclass)")
}

func indexName(c *cache) string { return "_key_" + digest(c.name) }

// finishDeferredWork creates the index on the key if it is missing. The index is not unique, so
// that a duplicate key gives the same error as in every other tier.
func (s *postgresConn) finishDeferredWork(ctx context.Context, c *cache) error {
	if !c.exists || len(c.Head.Key) == 0 {
		return nil
	}
	return exec(ctx, s, "create index if not exists "+indexName(c)+" on "+c.qualifiedName+" ("+sqltext.Names(c.Head.Key)+")")
}

// vacuum frees the space of replaced rows for the next refresh, without blocking readers.
func (s *postgresConn) vacuum(ctx context.Context, c *cache) error {
	return exec(ctx, s, "rollback", "vacuum (analyze, skip_locked, truncate false) "+c.qualifiedName)
}

func (s *postgresConn) drop(ctx context.Context, c *cache) error {
	if !c.exists {
		return nil
	}
	return exec(ctx, s, "drop table "+c.qualifiedName)
}
