package translate

import (
	"maps"
	"slices"

	"github.com/larder-cache/larder/query/pg"
)

// A Signature is one form of a built-in function or operator.
type Signature struct {
	Name string
	// Params has a type of unknown kind for a parameter that accepts any value, or any array.
	Params []pg.Type
}

// Signatures lists the built-in scalar and set-returning functions and the overloaded operators,
// in a fixed order. An overload with optional parameters has a Signature for each argument count, and
// a variadic one also has a Signature with one more argument.
func Signatures() (signatures []Signature) {
	for _, functions := range []Functions{builtIns, setFunctions} {
		for _, name := range slices.Sorted(maps.Keys(functions)) {
			for _, o := range functions[name] {
				var params []pg.Type
				for i := range len(o.params) + toInt(o.variadic) {
					if o.param(i).optional || i == len(o.params) {
						signatures = append(signatures, Signature{name, slices.Clone(params)})
					}
					params = append(params, o.param(i).typ)
				}
				signatures = append(signatures, Signature{name, params})
			}
		}
	}
	return signatures
}

// AggregateNames lists the built-in aggregate and window functions, sorted.
func AggregateNames() []string { return slices.Sorted(maps.Keys(aggregates)) }
