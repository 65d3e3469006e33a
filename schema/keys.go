package schema

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"
)

// Key is an attribute key that knows the type of its values. Each key type has
// Of for writing through the SDK and Get for reading from pdata, where a value
// that is missing or of another type is absent.
type Key interface {
	Name() string
	Type() Type
}

func get(m pcommon.Map, name string, want pcommon.ValueType) (pcommon.Value, bool) {
	v, ok := m.Get(name)
	return v, ok && v.Type() == want
}

// StringKey holds text.
type StringKey string

// Name returns the key as it is written.
func (k StringKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (StringKey) Type() Type { return TypeString }

// Of pairs the key with a value.
func (k StringKey) Of(v string) attribute.KeyValue {
	return attribute.String(string(k), v)
}

// Get reads the key from m.
func (k StringKey) Get(m pcommon.Map) (string, bool) {
	if v, ok := get(m, string(k), pcommon.ValueTypeStr); ok {
		return v.Str(), true
	}
	return "", false
}

// Text reads the key from m, or returns "".
func (k StringKey) Text(m pcommon.Map) string {
	s, _ := k.Get(m)
	return s
}

// Put sets the key in m.
func (k StringKey) Put(m pcommon.Map, v string) { m.PutStr(string(k), v) }

// IntKey holds an integer.
type IntKey string

// Name returns the key as it is written.
func (k IntKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (IntKey) Type() Type { return TypeInt }

// Of pairs the key with a value.
func (k IntKey) Of(v int64) attribute.KeyValue {
	return attribute.Int64(string(k), v)
}

// Get reads the key from m.
func (k IntKey) Get(m pcommon.Map) (int64, bool) {
	if v, ok := get(m, string(k), pcommon.ValueTypeInt); ok {
		return v.Int(), true
	}
	return 0, false
}

// Put sets the key in m.
func (k IntKey) Put(m pcommon.Map, v int64) { m.PutInt(string(k), v) }

// DoubleKey holds a floating-point number.
type DoubleKey string

// Name returns the key as it is written.
func (k DoubleKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (DoubleKey) Type() Type { return TypeDouble }

// Of pairs the key with a value.
func (k DoubleKey) Of(v float64) attribute.KeyValue {
	return attribute.Float64(string(k), v)
}

// Get reads the key from m.
func (k DoubleKey) Get(m pcommon.Map) (float64, bool) {
	if v, ok := get(m, string(k), pcommon.ValueTypeDouble); ok {
		return v.Double(), true
	}
	return 0, false
}

// Put sets the key in m.
func (k DoubleKey) Put(m pcommon.Map, v float64) { m.PutDouble(string(k), v) }

// BoolKey holds true or false.
type BoolKey string

// Name returns the key as it is written.
func (k BoolKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (BoolKey) Type() Type { return TypeBool }

// Of pairs the key with a value.
func (k BoolKey) Of(v bool) attribute.KeyValue {
	return attribute.Bool(string(k), v)
}

// Is reports whether the key is in m and true.
func (k BoolKey) Is(m pcommon.Map) bool {
	v, ok := get(m, string(k), pcommon.ValueTypeBool)
	return ok && v.Bool()
}

// Put sets the key in m.
func (k BoolKey) Put(m pcommon.Map, v bool) { m.PutBool(string(k), v) }

// TimeKey holds an instant, as integer nanoseconds since 1970.
type TimeKey string

// Name returns the key as it is written.
func (k TimeKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (TimeKey) Type() Type { return TypeInt }

// Of pairs the key with a value.
func (k TimeKey) Of(v time.Time) attribute.KeyValue {
	return attribute.Int64(string(k), v.UnixNano())
}

// Get reads the key from m.
func (k TimeKey) Get(m pcommon.Map) (time.Time, bool) {
	if v, ok := get(m, string(k), pcommon.ValueTypeInt); ok {
		return time.Unix(0, v.Int()), true
	}
	return time.Time{}, false
}

// Put sets the key in m.
func (k TimeKey) Put(m pcommon.Map, v time.Time) { m.PutInt(string(k), v.UnixNano()) }

// StringsKey holds a list of texts.
type StringsKey string

// Name returns the key as it is written.
func (k StringsKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (StringsKey) Type() Type { return TypeStrings }

// Of pairs the key with a value.
func (k StringsKey) Of(v []string) attribute.KeyValue {
	return attribute.StringSlice(string(k), v)
}

// Get reads the key from m, or returns nil.
func (k StringsKey) Get(m pcommon.Map) []string {
	v, ok := get(m, string(k), pcommon.ValueTypeSlice)
	if !ok {
		return nil
	}
	texts := make([]string, 0, v.Slice().Len())
	for _, item := range v.Slice().All() {
		texts = append(texts, item.AsString())
	}
	return texts
}

// Put sets the key in m.
func (k StringsKey) Put(m pcommon.Map, v []string) {
	list := m.PutEmptySlice(string(k))
	for _, s := range v {
		list.AppendEmpty().SetStr(s)
	}
}

// MapKey holds named values.
type MapKey string

// Name returns the key as it is written.
func (k MapKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (MapKey) Type() Type { return TypeMap }

// Of pairs the key with a value.
func (k MapKey) Of(v ...attribute.KeyValue) attribute.KeyValue {
	return attribute.Map(string(k), v...)
}

// Get reads the key from m.
func (k MapKey) Get(m pcommon.Map) (pcommon.Map, bool) {
	if v, ok := get(m, string(k), pcommon.ValueTypeMap); ok {
		return v.Map(), true
	}
	return pcommon.Map{}, false
}

// ListKey holds a list of maps.
type ListKey string

// Name returns the key as it is written.
func (k ListKey) Name() string { return string(k) }

// Type returns the type of the key's values.
func (ListKey) Type() Type { return TypeList }

// Of pairs the key with a value.
func (k ListKey) Of(v ...attribute.Value) attribute.KeyValue {
	return attribute.Slice(string(k), v...)
}

// Get reads the key's maps from m, or returns nil.
func (k ListKey) Get(m pcommon.Map) []pcommon.Map {
	v, ok := get(m, string(k), pcommon.ValueTypeSlice)
	if !ok {
		return nil
	}
	var maps []pcommon.Map
	for _, item := range v.Slice().All() {
		if item.Type() == pcommon.ValueTypeMap {
			maps = append(maps, item.Map())
		}
	}
	return maps
}
