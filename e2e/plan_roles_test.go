package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
)

func TestPlanChecksRulesAndCubes(t *testing.T) {
	_, shop := newOrdersAndUsers(t)
	s := startStack(t, "")
	shop += `mappings:
  orders: {source: shop, table: orders}
  users: {source: shop, table: users, relationships: {order: {to: orders, join: {id: id}}, orders: {to: orders, join: {name: status}}}}
`
	for invalidYAML, expected := range map[string]string{
		`roles: {r: {read: {"shop.*": {}, shop.ordrs: {hide: [status]}}}}`:                   `roles.r.read.shop.ordrs: .*did you mean "orders"`,
		`roles: {r: {read: {shop_public.users: {hide: [ssn]}}}}`:                             `did you mean "shop.users"`,
		`roles: {r: {read: {shop.users: {hide: [snn]}}}}`:                                    `larder.yaml:6: roles.r.read.shop.users.hide\[0\]: .*did you mean "ssn"`,
		`roles: {r: {read: {orders: {where: "staus = 'open'"}}}}`:                            `roles.r.read.orders.where: .*did you mean "status"`,
		`roles: {r: {read: {users: {where: users.orders.id > 1}}}}`:                          `exists\(select from users.orders r`,
		`cubes: {c: {from: orders, measures: {m: id}}}`:                                      `cubes.c: measure "m" of c is not an aggregate`,
		`cubes: {c: {from: users, dimensions: {d: users.orders.id}, measures: {m: sum(1)}}}`: `cubes.c: .*link dataset`,
	} {
		_, err := s.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), s.file(shop+invalidYAML), definitions.ApplyOptions{})
		require.ErrorAs(t, err, &apierror.Usage{}, invalidYAML)
		assert.Regexp(t, expected, err.Error())
	}

	plan, err := s.Coordinator.Definitions.Plan(t.Context(), authz.Owner(), s.file(shop+`cubes: {c: {from: users, dimensions: {d: users.order.status}, measures: {m: count(*)}}}
roles:
  r:
    read:
      users: {where: "users.order.status = user_attribute('s') and name = current_user", hide: [name]}
      shop.orders: {where: id in (select id from shop.users)}
`))
	require.NoError(t, err)
	assert.Empty(t, plan.Notes)

	_, err = s.Coordinator.Definitions.Plan(t.Context(), authz.Owner(), s.file("sources: {shop: {url: '${UNSET_SHOP_URL}'}}\nroles: {r: {read: {shop.users: {hide: [ssn]}}}}"))
	assert.ErrorContains(t, err, "only while the source is reachable")
}
