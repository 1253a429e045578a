package pvelab

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"slices"
)

func newSalt() string { return rand.Text()[:8] }

// hashPassword is crypt(3) with SHA-256 and its default rounds, so that a real guest accepts the password.
func hashPassword(password, salt string) string {
	key, seasoning := []byte(password), []byte(salt)
	sum := func(parts ...[]byte) []byte {
		sum := sha256.Sum256(slices.Concat(parts...))
		return sum[:]
	}
	stretch := func(b []byte, length int) []byte { return bytes.Repeat(b, length/len(b)+1)[:length] }

	alternate := sum(key, seasoning, key)
	input := slices.Concat(key, seasoning, stretch(alternate, len(key)))
	for bits := len(key); bits > 0; bits >>= 1 {
		input = append(input, [][]byte{key, alternate}[bits&1]...)
	}
	state := sum(input)
	key = stretch(sum(bytes.Repeat(key, len(key))), len(key))
	seasoning = stretch(sum(bytes.Repeat(seasoning, 16+int(state[0]))), len(seasoning))
	for round := range 5000 {
		parts := [][]byte{state, nil, nil, key}
		if round%2 == 1 {
			parts[0], parts[3] = key, state
		}
		if round%3 != 0 {
			parts[1] = seasoning
		}
		if round%7 != 0 {
			parts[2] = key
		}
		state = sum(parts...)
	}
	return "$5$" + salt + "$" + cryptEncoding(state)
}

func cryptEncoding(sum []byte) string {
	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var text []byte
	emit := func(bits, digits int) {
		for range digits {
			text = append(text, alphabet[bits&63])
			bits >>= 6
		}
	}
	for group := range 10 {
		first := group * 21
		emit(int(sum[first%30])<<16|int(sum[(first+10)%30])<<8|int(sum[(first+20)%30]), 4)
	}
	emit(int(sum[31])<<8|int(sum[30]), 3)
	return string(text)
}
