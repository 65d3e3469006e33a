package hook

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fastjson"
	"go.opentelemetry.io/otel/attribute"
)

// message is one line of the protocol. Its members are read as they are needed;
// one that is missing or of another type is absent. It is valid until the next parse.
type message struct{ *fastjson.Value }

type parser struct{ json fastjson.Parser }

var errNotMessage = errors.New(`a message is not a JSON object with a "type"`)

func (p *parser) parse(line []byte) (message, error) {
	v, err := p.json.ParseBytes(line)
	if err != nil || v.Type() != fastjson.TypeObject || len(v.GetStringBytes("type")) == 0 {
		return message{}, errNotMessage
	}
	return message{v}, nil
}

func text(b []byte) string { return strings.ToValidUTF8(string(b), "\uFFFD") }

func (m message) text(key string) string { return text(m.GetStringBytes(key)) }

func (m message) name(key string) (string, error) {
	if len(m.GetStringBytes(key)) > maxNameBytes {
		return "", errLongName
	}
	return m.text(key), nil
}

func (m message) integer(key string) (int64, bool) {
	if v := m.Get(key); v != nil {
		n, err := v.Int64()
		return n, err == nil
	}
	return 0, false
}

func (m message) finite(key string) (float64, bool) {
	x, ok := number(m.Get(key))
	return x, ok && isFinite(x)
}

// time returns when the message was made. A clock that is plainly off, or in
// another unit, is not believed.
func (m message) time(now time.Time) time.Time {
	if ns, ok := m.integer("time_ns"); ok {
		if at := time.Unix(0, ns); now.Sub(at).Abs() < 24*time.Hour {
			return at
		}
	}
	return now
}

// number reads a number, or a string that holds one: JSON has no NaN or Infinity.
func number(v *fastjson.Value) (float64, bool) {
	var scratch [32]byte
	var digits []byte
	switch {
	case v == nil:
	case v.Type() == fastjson.TypeNumber:
		digits = v.MarshalTo(scratch[:0]) // the library's own conversion rounds
	case v.Type() == fastjson.TypeString:
		digits = v.GetStringBytes()
	}
	return parseNumber(digits)
}

func parseNumber(digits []byte) (float64, bool) {
	x, err := strconv.ParseFloat(string(digits), 64)
	return x, err == nil || errors.Is(err, strconv.ErrRange)
}

// packedDigits is the length of one number in the member "packed".
const packedDigits = 16

// countValues returns how many values a message has at most, in either of their forms.
func (m message) countValues() (n int, present bool) {
	if object := m.GetObject("values"); object != nil {
		return object.Len(), true
	}
	n = len(m.GetArray("names"))
	return n, m.Exists("names") && len(m.GetStringBytes("packed")) == n*packedDigits
}

// eachValue calls visit for the numbers of a message that has values.
func (m message) eachValue(visit func(name []byte, x float64)) {
	if object := m.GetObject("values"); object != nil {
		object.Visit(func(name []byte, v *fastjson.Value) {
			if x, ok := number(v); ok && len(name) > 0 {
				visit(name, x)
			}
		})
		return
	}
	packed := m.GetStringBytes("packed")
	for i, item := range m.GetArray("names") {
		var bits [8]byte
		_, err := hex.Decode(bits[:], packed[i*packedDigits:][:packedDigits])
		if name := item.GetStringBytes(); err == nil && len(name) > 0 {
			visit(name, math.Float64frombits(binary.BigEndian.Uint64(bits[:])))
		}
	}
}

// fields returns the members of an object, whatever they hold.
func (m message) fields(key string) ([]attribute.KeyValue, error) {
	return members(m.GetObject(key), 1)
}

func members(object *fastjson.Object, depth int) (pairs []attribute.KeyValue, err error) {
	object.Visit(func(name []byte, v *fastjson.Value) {
		if len(name) > maxNameBytes {
			err = errLongName
		}
		if err == nil && len(name) > 0 && v.Type() != fastjson.TypeNull {
			var value attribute.Value
			value, err = convert(v, depth)
			pairs = append(pairs, attribute.KeyValue{Key: attribute.Key(text(name)), Value: value})
		}
	})
	return pairs, err
}

func convert(v *fastjson.Value, depth int) (attribute.Value, error) {
	if depth > maxNesting {
		return attribute.Value{}, errTooDeep
	}
	switch v.Type() {
	case fastjson.TypeString:
		return attribute.StringValue(text(v.GetStringBytes())), nil
	case fastjson.TypeTrue, fastjson.TypeFalse:
		return attribute.BoolValue(v.GetBool()), nil
	case fastjson.TypeNumber:
		if n, err := v.Int64(); err == nil {
			return attribute.Int64Value(n), nil
		}
		if x, ok := number(v); ok {
			return attribute.Float64Value(x), nil
		}
		return attribute.Value{}, errNotMessage
	case fastjson.TypeObject:
		pairs, err := members(v.GetObject(), depth+1)
		return attribute.MapValue(pairs...), err
	case fastjson.TypeArray:
		items := make([]attribute.Value, len(v.GetArray()))
		for i, item := range v.GetArray() {
			var err error
			if items[i], err = convert(item, depth+1); err != nil {
				return attribute.Value{}, err
			}
		}
		return attribute.SliceValue(items...), nil
	}
	return attribute.Value{}, nil
}

func errMissing(kind, member string) error {
	return fmt.Errorf("a message of type %s has no %s", kind, member)
}
