// Package authz decides what a principal may do, and which parts of a result it may see.
package authz

import (
	"context"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
)

// A Principal is the authenticated identity that calls an operation. The zero value is
// unauthenticated and has no permissions.
type Principal struct {
	isOwner bool
	user    string
}

// Owner returns the principal that has the server's token, and every permission.
func Owner() Principal { return Principal{isOwner: true} }

// User returns the principal of a user in the definitions.
func User(name string) Principal { return Principal{user: name} }

// WithCaller records a request's frontend and principal in ctx, for the jobs that it starts. It
// grants no permissions.
func WithCaller(ctx context.Context, frontend catalog.Frontend, principal Principal) context.Context {
	caller := catalog.Caller{Frontend: frontend, User: principal.user}
	if principal.isOwner {
		caller.User = model.Owner
	}
	return catalog.WithCaller(ctx, caller)
}

// Permissions are what one principal may do under one version of the definitions. The zero value
// allows nothing. Every denial is a *pg.Error with the code pg.Denied.
type Permissions struct {
	principal Principal
	role      model.Role
	defs      *model.Definitions
}

var ownerRole = model.Role{Operate: []string{"*"}, Apply: true}

// Load returns the current permissions of principal. It denies a principal that is unauthenticated
// or whose user has been removed.
func Load(ctx context.Context, store *catalog.Catalog, principal Principal) (Permissions, error) {
	if principal == (Principal{}) {
		return Permissions{}, pg.Errorf(pg.Denied, "permission denied: the request is not authenticated")
	}
	defs, err := store.Definitions.Current(ctx)
	if err != nil {
		return Permissions{}, err
	}
	if principal.isOwner {
		return Permissions{principal, ownerRole, defs}, nil
	}
	user, exists := defs.Users[principal.user]
	if !exists {
		return Permissions{}, pg.Errorf(pg.Denied, "user %q does not exist", principal.user)
	}
	return Permissions{principal, defs.Roles[user.Role], defs}, nil
}

// Require is Load, and also fails if authorize rejects the permissions.
func Require(ctx context.Context, store *catalog.Catalog, principal Principal, authorize func(Permissions) error) (Permissions, error) {
	p, err := Load(ctx, store, principal)
	if err == nil {
		err = authorize(p)
	}
	if err != nil {
		return Permissions{}, err
	}
	return p, nil
}

// IsOwner reports whether the principal is the owner.
func (p Permissions) IsOwner() bool { return p.principal.isOwner }

// User is the principal's name, or empty for the owner.
func (p Permissions) User() string { return p.principal.user }

// Role is the name of the principal's role, or empty for the owner.
func (p Permissions) Role() string { return p.Definitions().Users[p.User()].Role }

// Definitions returns the definitions that the permissions were read from. A frontend must show
// only the parts that the permissions allow.
func (p Permissions) Definitions() *model.Definitions {
	if p.defs == nil {
		return &model.Definitions{}
	}
	return p.defs
}
