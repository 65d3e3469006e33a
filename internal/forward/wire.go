package forward

import (
	"encoding/binary"
	"slices"
)

// The little of protobuf that shipping needs. pdata's own request and response
// types would bring gRPC into every wrapped job.

// field is one field of a message.
type field struct {
	number uint64
	// whole is the field as it was encoded.
	whole []byte
	// One of these is its value; fixed-width fields have neither.
	bytes   []byte
	integer uint64
}

// fields reads a message, and reports whether it is one.
func fields(message []byte) (all []field, ok bool) {
	for len(message) > 0 {
		tag, n := binary.Uvarint(message)
		if n <= 0 || tag>>3 == 0 {
			return nil, false
		}
		f := field{number: tag >> 3}
		switch value, m := binary.Uvarint(message[n:]); {
		case tag&7 == 1:
			n += 8
		case tag&7 == 5:
			n += 4
		case tag&7 == 0 && m > 0:
			f.integer, n = value, n+m
		case tag&7 == 2 && m > 0 && value <= uint64(len(message)-n-m):
			f.bytes, n = message[n+m:n+m+int(value)], n+m+int(value)
		default:
			return nil, false
		}
		if n > len(message) {
			return nil, false
		}
		f.whole, message = message[:n], message[n:]
		all = append(all, f)
	}
	return all, true
}

// first returns a message's field of that number, or the zero field.
func first(message []byte, number uint64) field {
	all, _ := fields(message)
	if i := slices.IndexFunc(all, func(f field) bool { return f.number == number }); i >= 0 {
		return all[i]
	}
	return field{}
}

// The requests of all three signals nest alike: resources in field 1, their
// scopes in field 2, and the scopes' records in field 2.
var nesting = []uint64{1, 2, 2}

// halve splits a request in two that say the same between them, unless it holds one record.
func halve(message []byte, levels []uint64) (halves [2][]byte, ok bool) {
	if len(levels) == 0 {
		return halves, false
	}
	all, _ := fields(message)
	var common []byte
	var items []field
	for _, f := range all {
		if f.number == levels[0] {
			items = append(items, f)
		} else {
			common = append(common, f.whole...)
		}
	}
	halves = [2][]byte{common, slices.Clone(common)}
	if len(items) == 1 {
		inner, ok := halve(items[0].bytes, levels[1:])
		for i, half := range inner {
			halves[i] = append(binary.AppendUvarint(append(halves[i], byte(levels[0]<<3|2)), uint64(len(half))), half...)
		}
		return halves, ok
	}
	for i, item := range items {
		halves[2*i/len(items)] = append(halves[2*i/len(items)], item.whole...)
	}
	return halves, len(items) > 1
}
