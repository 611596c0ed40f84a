package udf

import (
	"math"
	"math/big"
	"strconv"

	"github.com/larder-cache/larder/query/pg"
)

// numerics parses the first count arguments, which are numerics as text.
func (a args) numerics(count int) ([]*big.Rat, error) {
	values := make([]*big.Rat, count)
	for i := range values {
		var err error
		if values[i], _, err = pg.ParseNumeric(a.text(i)); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func powerOfTen(exponent int) *big.Rat {
	return new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil))
}

// truncate rounds value towards zero.
func truncate(value *big.Rat) *big.Int { return new(big.Int).Quo(value.Num(), value.Denom()) }

// roundNumeric takes a numeric, a count of digits after the point, and whether to truncate.
func roundNumeric(a args) (string, error) {
	value, scale, err := pg.ParseNumeric(a.text(0))
	digits := max(a.integer(1), -len(a.text(0))-1) // any smaller count also gives 0
	if err != nil || digits >= scale {
		return a.text(0), err
	}
	unit := powerOfTen(max(digits, -digits))
	if digits > 0 {
		unit.Inv(unit)
	}
	if value.Quo(value, unit); !a.flag(2) {
		value.Add(value, big.NewRat(int64(value.Sign()), 2))
	}
	return pg.Round(value.Mul(value.SetInt(truncate(value)), unit), max(digits, 0)), nil
}

// findBucket is width_bucket of numerics.
func findBucket(a args) (string, error) {
	values, err := a.numerics(3)
	if err != nil {
		return "", err
	}
	operand, start, end, count := values[0], values[1], values[2], int64(a.integer(3))
	if count <= 0 || start.Cmp(end) == 0 {
		return "", pg.Errorf("2201G", "width_bucket needs two different bounds and a positive count")
	}
	fraction := operand.Quo(operand.Sub(operand, start), end.Sub(end, start))
	switch {
	case fraction.Sign() < 0:
		return "0", nil
	case fraction.Cmp(big.NewRat(1, 1)) < 0:
		count = truncate(fraction.Mul(fraction, big.NewRat(count, 1))).Int64()
	case count == math.MaxInt32:
		return "", pg.Errorf(pg.OutOfRange, "integer out of range")
	}
	return strconv.FormatInt(count+1, 10), nil
}

// limbDigits is the number of decimal digits in each limb that larder_variance takes.
const limbDigits = 13

// computeVariance subtracts exactly, because floats would lose precision for values that are close
// together. It takes a count, the delta degrees of freedom (count minus divisor), the scale of the
// values, the sum of each of their limbs, and the sum of the product of each pair of limbs. Limbs are
// in ascending order, and so are the pairs (i, j) with i <= j.
func computeVariance(a args) (string, error) {
	parse := func(text *string, exponent int) *big.Rat {
		value, _ := new(big.Rat).SetString(*text)
		return value.Mul(value, powerOfTen(exponent))
	}
	sum, result, limbSums, products := new(big.Rat), new(big.Rat), a.texts(3), a.texts(4)
	for i, limbSum := range limbSums {
		sum.Add(sum, parse(limbSum, i*limbDigits))
		for j := i; j < len(limbSums); j++ {
			product := parse(products[0], (i+j)*limbDigits)
			if products = products[1:]; j > i {
				product.Add(product, product)
			}
			result.Add(result, product)
		}
	}
	result.Sub(result, sum.Quo(sum.Mul(sum, sum), big.NewRat(int64(a.integer(0)), 1)))
	result.Quo(result, big.NewRat(int64(a.integer(0)-a.integer(1)), 1))
	value, _ := result.Quo(result, powerOfTen(2*a.integer(2))).Float64()
	return strconv.FormatFloat(value, 'g', -1, 64), nil
}
