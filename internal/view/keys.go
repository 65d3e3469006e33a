package view

import (
	"bytes"
	"strconv"
)

type key int

const (
	keyNone key = iota
	keyUp
	keyDown
	keyLeft
	keyRight
	keyPageUp
	keyPageDown
	keyHome
	keyEnd
	keyWheelUp
	keyWheelDown
	keyEnter
	keyBack
	keyQuit
	keyRefresh
	keySuspend
)

func keyNamed(sequence string) key {
	switch sequence {
	case "\x1b[A", "\x1bOA", "k", "\x10":
		return keyUp
	case "\x1b[B", "\x1bOB", "j", "\x0e":
		return keyDown
	case "\x1b[D", "\x1bOD", "h":
		return keyLeft
	case "\x1b[C", "\x1bOC", "l":
		return keyRight
	case "\x1b[5~", "b", "\x02":
		return keyPageUp
	case "\x1b[6~", " ", "f", "\x06":
		return keyPageDown
	case "\x1b[H", "\x1bOH", "\x1b[1~", "\x1b[7~", "g":
		return keyHome
	case "\x1b[F", "\x1bOF", "\x1b[4~", "\x1b[8~", "G":
		return keyEnd
	case "\r", "\n":
		return keyEnter
	case "\x1b", "q", "Q", "\x7f", "\b":
		return keyBack
	case "\x03", "\x1c":
		return keyQuit
	case "r", "\x0c":
		return keyRefresh
	case "\x1a":
		return keySuspend
	}
	return keyNone
}

// longestSequence bounds the wait for the end of an escape sequence.
const longestSequence = 32

// nextKey decodes the first key in input, which is not empty, and returns how
// many bytes it took: 0 when the rest of its sequence is still to come.
func nextKey(input []byte) (key, int) {
	n := 1
	switch {
	case bytes.HasPrefix(input, []byte("\x1b[M")): // a mouse report in the old X10 form
		if len(input) < 6 {
			return keyNone, 0
		}
		return wheel(int(input[3]) - ' '), 6
	case bytes.HasPrefix(input, []byte("\x1b[")), bytes.HasPrefix(input, []byte("\x1bO")):
		last := bytes.IndexFunc(input[2:], func(r rune) bool { return r < ' ' || r >= '@' })
		if last < 0 && len(input) < longestSequence {
			return keyNone, 0
		}
		n = last + 3
	}
	if report, ok := bytes.CutPrefix(input[:n], []byte("\x1b[<")); ok {
		number, _, _ := bytes.Cut(report, []byte(";"))
		button, _ := strconv.Atoi(string(number))
		return wheel(button), n
	}
	return keyNamed(string(input[:n])), n
}

func wheel(button int) key {
	const modifiers = 4 | 8 | 16
	switch button &^ modifiers {
	case 64:
		return keyWheelUp
	case 65:
		return keyWheelDown
	}
	return keyNone
}
