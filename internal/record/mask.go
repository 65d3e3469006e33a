package record

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/internal/mask"
)

// maskAll masks the texts in attrs, and copies attrs only if one changes. With
// usersKeys, as inside a map, a key is masked too, and can make its text secret.
func maskAll(m *mask.Masker, attrs []attribute.KeyValue, usersKeys bool) []attribute.KeyValue {
	masked, _ := maskEach(attrs, func(kv attribute.KeyValue) (attribute.KeyValue, bool) { return maskPair(m, kv, usersKeys) })
	return masked
}

func maskPair(m *mask.Masker, kv attribute.KeyValue, usersKey bool) (attribute.KeyValue, bool) {
	key := string(kv.Key)
	if usersKey {
		key = m.Text(key)
		if kv.Value.Type() == attribute.STRING && m.SecretName(key) {
			return attribute.String(key, mask.Mark), true
		}
	}
	value, changed := maskValue(m, kv.Value)
	return attribute.KeyValue{Key: attribute.Key(key), Value: value}, changed || key != string(kv.Key)
}

func maskValue(m *mask.Masker, v attribute.Value) (attribute.Value, bool) {
	switch v.Type() {
	case attribute.STRING:
		text := m.Text(v.AsString())
		return attribute.StringValue(text), text != v.AsString()
	case attribute.STRINGSLICE:
		return attribute.StringSliceValue(m.Args(v.AsStringSlice())), true
	case attribute.SLICE:
		if items, changed := maskEach(v.AsSlice(), func(v attribute.Value) (attribute.Value, bool) { return maskValue(m, v) }); changed {
			return attribute.SliceValue(items...), true
		}
	case attribute.MAP:
		if pairs, changed := maskEach(v.AsMap(), func(kv attribute.KeyValue) (attribute.KeyValue, bool) { return maskPair(m, kv, true) }); changed {
			return attribute.MapValue(pairs...), true
		}
	}
	return v, false
}

func maskEach[T any](items []T, mask func(T) (T, bool)) (_ []T, copied bool) {
	for i, item := range items {
		if masked, changed := mask(item); changed {
			if !copied {
				items, copied = slices.Clone(items), true
			}
			items[i] = masked
		}
	}
	return items, copied
}
