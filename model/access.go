package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
)

// A Role defines the permissions of its users.
type Role struct {
	// Read maps each readable dataset, or glob of datasets, to its rule.
	Read map[string]Rule `json:"read,omitempty"`
	// Operate lists the datasets, or globs, that its users may refresh, cache and run jobs for.
	Operate []string `json:"operate,omitempty"`
	// Apply allows changing definitions, and therefore granting oneself any other permission.
	Apply bool `json:"apply,omitempty"`
}

// A Rule restricts the rows and columns that a role can read from a dataset and from every dataset
// derived from it.
type Rule struct {
	Where string   `json:"where,omitempty"`
	Hide  []string `json:"hide,omitempty"`
}

// IsZero reports whether r restricts nothing.
func (r Rule) IsZero() bool { return r.Where == "" && len(r.Hide) == 0 }

// Owner is the user name that authenticates with the server's token and has every permission.
const Owner = "larder"

// A User is an account that can sign in.
type User struct {
	Role       string            `json:"role"`
	Attributes map[string]string `json:"attributes,omitempty"`
	// Password and Token are references, such as ${NAME}, that the catalog expands.
	Password string `json:"password,omitempty"`
	Token    string `json:"token,omitempty"`
}

// Rule combines the role's entries that match dataset, and reports whether any of them grants read
// access. Only a glob with a dot matches a source's own tables, which would otherwise expose what a
// mapping's rule hides. Entries that match aliases add restrictions but grant no access.
func (r Role) Rule(dataset string, aliases ...string) (rule Rule, readable bool) {
	var conditions []string
	for _, pattern := range slices.Sorted(maps.Keys(r.Read)) {
		matches := func(name string) bool { return MatchReadPattern(pattern, name) }
		if !matches(dataset) && !slices.ContainsFunc(aliases, matches) {
			continue
		}
		readable, rule.Hide = readable || matches(dataset), append(rule.Hide, r.Read[pattern].Hide...)
		if where := r.Read[pattern].Where; where != "" {
			conditions = append(conditions, "("+where+"\n)")
		}
	}
	rule.Where = strings.Join(conditions, " and ")
	return rule, readable
}

// MatchReadPattern reports whether pattern, a key of a role's `read`, applies to dataset.
func MatchReadPattern(pattern, dataset string) bool {
	return Match(pattern, dataset) && strings.Contains(pattern, ".") == strings.Contains(dataset, ".")
}

// Rule returns the role's combined rule for dataset, including the entries for its aliases.
func (d *Definitions) Rule(role Role, dataset string) Rule {
	rule, _ := role.Rule(dataset, d.listAliases(dataset)...)
	return rule
}

// IsRestricted reports whether role has a rule for dataset, or for a concept that it inherits from.
func (d *Definitions) IsRestricted(role Role, dataset string) bool {
	return slices.ContainsFunc(append(d.Ancestors(dataset), dataset), func(name string) bool { return !d.Rule(role, name).IsZero() })
}

// listAliases returns the other name of a source's table: qualified with the default schema if
// dataset is unqualified, and unqualified otherwise.
func (d *Definitions) listAliases(dataset string) []string {
	source, table, ok := d.parseTableName(dataset)
	if !ok {
		return nil
	}
	schema, listed := "public", d.Runtime.Tables[source]
	if i := slices.IndexFunc(listed, func(t SourceTable) bool { return t.Default }); i >= 0 {
		schema = listed[i].Schema
	}
	if !table.Default && !strings.EqualFold(table.Schema, schema) {
		return nil
	}
	return []string{SourceTable{Schema: schema, Name: table.Name, Default: !table.Default}.Dataset(source)}
}

// CanOperate reports whether the role may refresh, cache and run jobs for dataset.
func (r Role) CanOperate(dataset string) bool {
	return slices.ContainsFunc(r.Operate, func(pattern string) bool { return Match(pattern, dataset) })
}

// normalizeAccess moves literal passwords and tokens from the definitions to Secrets, and checks
// the syntax of row filters.
func (c *checker) normalizeAccess(inputs func(sql string) ([]string, error)) {
	for name, user := range c.Users {
		for key, secret := range map[string]*string{"password": &user.Password, "token": &user.Token} {
			if *secret != "" && referencePattern.FindString(*secret) != *secret {
				secretName := "u" + computeDigest(name, key)
				c.Secrets[secretName], *secret = *secret, "${"+secretPrefix+secretName+"}"
			}
		}
		c.Users[name] = user
	}
	for name, role := range c.Roles {
		for pattern, rule := range role.Read {
			if path := "roles." + name + ".read." + pattern + ".where"; c.hasKey(path) {
				c.checkExpression(path, rule.Where, inputs)
			}
		}
	}
}

func (c *checker) checkAccess() {
	for name, role := range c.Roles {
		for pattern, rule := range role.Read {
			path := "roles." + name + ".read." + pattern
			if !IsGlob(pattern) {
				c.checkDataset(path, pattern)
			} else if len(rule.Hide) > 0 {
				c.report(path+".hide", "needs the name of one dataset, not a glob")
			}
		}
		for _, pattern := range role.Operate {
			if !IsGlob(pattern) {
				c.checkDataset("roles."+name+".operate", pattern)
			}
		}
	}
	for name, user := range c.Users {
		path := "users." + name
		if c.checkName(path, name); name == Owner {
			c.report(path, "this name signs in with the server's own token; choose another")
		}
		if _, ok := c.Roles[user.Role]; user.Role == "" {
			c.report(path+".role", "is missing; name one of the roles")
		} else if !ok {
			c.report(path+".role", "no role %q%s", user.Role, suggest.DidYouMean(user.Role, slices.Collect(maps.Keys(c.Roles))))
		}
		if user.Password == "" && user.Token == "" {
			c.report(path, "needs a password or a token")
		}
	}
}
